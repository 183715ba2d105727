"""How a status says which assertion failed, with no state that calls would have to share.

Inside an object, a failed cf.assert gives a detailed status: 1 in the low byte, and a hash of its message
above that. It depends on the message alone, so functions that were compiled apart agree on it.
"""

from collections.abc import Callable, Iterable
from zlib import crc32

from xdsl.ir import Operation

from iree_lite.support.walking import all_ops

ASSERTION_FAILED, OUT_OF_MEMORY, WRONG_WEIGHTS = 1, 2, 3
PLAIN_STATUS_MASK = 0xFF
BAD_SIZE = "a size is negative or too large"
"""The message of an assertion that fails as the allocation of such a size would."""


def message_of(assertion: Operation) -> str:
    return assertion.get_attr_or_prop("msg").data  # pyright: ignore


def detailed_status(message: str) -> int:
    plain = OUT_OF_MEMORY if message == BAD_SIZE else ASSERTION_FAILED
    return (crc32(message.encode()) << 8 | plain) % 2**31


def reasons(messages: Iterable[str]) -> dict[int, str]:
    """The text for each detailed status that a function with these assertions may fail with."""
    texts = {OUT_OF_MEMORY: "out of memory"}
    for message in messages:
        status = detailed_status(message)
        texts[status] = f"{texts[status]}, or {message}" if status in texts else message
    return texts


def reachable_messages(function: Operation, callee_of: Callable[[Operation], Operation]) -> tuple[str, ...]:
    """The messages of the assertions in a function and in all that it may call."""
    functions, messages = [function], set[str]()
    for each in functions:
        for op in all_ops(each):
            if op.name == "cf.assert":
                messages.add(message_of(op))
            elif op.name == "func.call" and (callee := callee_of(op)) not in functions:
                functions.append(callee)
    return tuple(sorted(messages))
