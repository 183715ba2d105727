"""Adds branches and loops to the emitter. Their bodies are Python functions that emit ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Block

from iree_lite.analysis.index import Index
from iree_lite.passes.llvm.emitter import Emitter
from iree_lite.passes.llvm.values import Value

Arm = Callable[[], Sequence[Value]]


class Builder(Emitter):
    def jump(self, target: Block, arguments: Sequence[Value] = ()) -> None:
        self.emit("br", arguments, None, [target])

    def fork(self, condition: Value, then: Block, otherwise: Block, odds: int = 0) -> None:
        """`odds` says how often `then` is taken for each time that it is not, if that is known."""
        weights = {"branch_weights": (min(odds, 1 << 20), 1)} if odds > 0 else {}
        self.emit("cond_br", [condition], None, [then, otherwise], operandSegmentSizes=(1, 0, 0), **weights)

    def branch(self, condition: Value, then: Arm, otherwise: Arm = list) -> list[Value]:
        if condition.known:
            return list(then() if condition.known[0] else otherwise())
        blocks, join, results = (Block(), Block()), None, []
        self.fork(condition, *blocks)
        for block, arm in zip(blocks, (then, otherwise)):
            self.enter(block)
            with self.scope():
                values = arm()
            if join is None:
                join, results = self.new_block([value.type for value in values])
            self.jump(join, values)
        assert join is not None
        self.enter(join)
        return results

    def repeat(
        self,
        inits: Sequence[Value],
        test: Callable[[list[Value]], tuple[Value, list[Value]]],
        body: Callable[[list[Value]], Sequence[Value]],
        trips: int = 0,
    ) -> list[Value]:
        """A while loop. `test` gives the condition, and values for `body` or else for what follows."""
        header, carried = self.new_block([value.type for value in inits])
        self.jump(header, inits)
        self.enter(header)
        condition, values = test(carried)
        inside, after = Block(), Block()
        self.fork(condition, inside, after, trips)
        self.enter(inside)
        with self.scope():
            self.jump(header, body(values))
        self.enter(after)
        return values

    def loop(
        self,
        start: Index | int,
        stop: Index | int,
        step: Index | int,
        body: Callable[[Index, list[Value]], Sequence[Value]],
        inits: Sequence[Value] = (),
        predicate: str = "slt",
    ) -> list[Value]:
        limit = self.index(stop)

        def advance(carried: list[Value]) -> list[Value]:
            counter = self.form(carried[0])
            values = body(counter, carried[1:])
            return [self.index(counter + step), *values]

        inits = [self.index(start), *inits]
        # LLVM takes all loops to be equally long, and would spill accumulators to make room for an epilogue.
        length, stride = (Index.of(stop) - start).constant, Index.of(step).constant
        trips = -(-length // stride) if length and stride else 0
        return self.repeat(
            inits, lambda carried: (self.compare(predicate, carried[0], limit), carried), advance, trips
        )[1:]

    def nest(self, ranges: Sequence[Sequence[Index | int]], body: Callable[[list[Index]], object]) -> None:
        """One loop for each (start, stop, step), with `body` in the innermost."""

        def level(counters: list[Index]) -> list[Value]:
            if len(counters) == len(ranges):
                body(counters)
            else:
                start, stop, step = ranges[len(counters)]
                self.loop(start, stop, step, lambda counter, _: level([*counters, counter]))
            return []

        level([])
