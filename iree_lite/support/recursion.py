"""Following long chains within Python's recursion limit, which is the process's and not ours to change.

Code may recurse once for each region around an op, since `limits.MAX_NESTING` bounds that. It may not
recurse once for each op of a chain. It uses a worklist, or else one of the tools here.
"""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

A = TypeVar("A")
R = TypeVar("R")
Node = TypeVar("Node", bound=Hashable)

_MAX_DEPTH = 12
"""Of `BoundedRecursion`. One level takes about six frames."""
_ROOM = 500
"""The frames that `with_stack_room` leaves free: enough to go through regions at their deepest."""


def reachable(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """The starts and all that `successors` leads to from them, once each, depth first."""
    seen: set[Node] = set()
    pending = list(starts)[::-1]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            pending += reversed(list(successors(node)))


def postorder(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """The same nodes as `reachable` gives, but each after its successors, unless they form a cycle."""
    seen: set[Node] = set()
    path: list[Node] = []
    unvisited = [iter(starts)]
    while unvisited:
        for node in unvisited[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                unvisited.append(iter(successors(node)))
                break
        else:
            unvisited.pop()
            if path:
                yield path.pop()


class _Postponed(Exception):
    """Its arguments are the `BoundedRecursion`, and the function and argument of a call too deep to make."""


class BoundedRecursion:
    """Runs memoized functions that call each other to any depth, on a short stack.

    A call that would go too deep unwinds the stack and is made from the top. The calls that it interrupted
    then start again, and find its result in their memo. So each function must record its result before it
    returns, be called only where there is no record, and be safe to start again.
    """

    def __init__(self) -> None:
        self._depth = 0

    def call(self, function: Callable[[A], R], argument: A) -> R:
        if self._depth == 0:
            return self._call_from_top(function, argument)
        if self._depth >= _MAX_DEPTH:
            raise _Postponed(self, function, argument)
        self._depth += 1
        result = function(argument)
        self._depth -= 1
        return result

    def _call_from_top(self, function: Callable[[Any], Any], argument: Any) -> Any:
        interrupted = []
        while True:
            self._depth = 1
            try:
                result = function(argument)
            except _Postponed as postponed:
                if postponed.args[0] is not self:
                    raise
                interrupted.append((function, argument))
                _, function, argument = postponed.args
                continue
            finally:
                self._depth = 0
            if not interrupted:
                return result
            function, argument = interrupted.pop()


def with_stack_room(function: Callable[..., R], *arguments: Any) -> R:
    """Call a function, on a new thread if this one is near the recursion limit. Each thread has its own."""
    try:
        sys._getframe(max(sys.getrecursionlimit() - _ROOM, _ROOM // 2))  # pyright: ignore[reportPrivateUsage]
    except ValueError:  # The stack is not that deep.
        return function(*arguments)

    from concurrent.futures import ThreadPoolExecutor
    from contextvars import copy_context

    with ThreadPoolExecutor(max_workers=1) as pool:
        return pool.submit(copy_context().run, function, *arguments).result()
