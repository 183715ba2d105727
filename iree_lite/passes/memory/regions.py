"""Bufferizes loops and branches.

A tensor that keeps its shape stays in one place, so the op need not carry it at all. One that does not
travels as a heap buffer, which whoever receives it frees.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from iree_lite.analysis.values import destination_of, element_of, integers, is_static, is_tensor
from iree_lite.dialects.upstream import memref, scf, tensor
from iree_lite.passes.memory.placement import Placer, keeps_shape
from iree_lite.rewrite import shaped, views


def _end(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


class RegionWalker(Placer, ABC):
    """Old ops stay as they are until `commit`, since their uses say what is still to be read."""

    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.operands: dict[Operation, dict[int, SSAValue]] = {}
        """Ops that stay, with the memrefs that take the place of tensors. Other tensors are dropped."""
        self.replacements: dict[SSAValue, SSAValue] = {}
        self.obsolete: list[Operation] = []
        self.heirs: dict[Operation, Operation] = {}
        """For an obsolete op, the new one that gets its regions."""
        self._structured: list[Operation] = []
        self._received: dict[SSAValue, SSAValue] = {}

    @abstractmethod
    def op(self, op: Operation) -> None: ...

    def block(self, block: Block, finish: Callable[[Operation], None] | None = None) -> None:
        """Walk a block; `finish` stands in for `op` at its terminator."""
        self._open(block, finish)
        self._close(block)

    def _open(self, block: Block, finish: Callable[[Operation], None] | None) -> None:
        for op in list(block.ops):
            (finish if finish is not None and op is block.last_op else self.op)(op)

    def _close(self, block: Block) -> None:
        for view in self.owned.pop(block, ()):
            self.at(_end(block)).create(memref.DeallocOp, [view])

    def structured(self, op: Operation) -> None:
        self._structured.append(op)
        self.operands[op] = {}
        if isinstance(op, scf.ForOp):
            self._for(op)
        elif isinstance(op, scf.ForallOp):
            self._forall(op)
        elif isinstance(op, scf.WhileOp):
            self.send(op, range(len(op.operands)))
            for region in op.regions:
                self._receive(region.block.args, region.block)
                self.block(region.block, self.send_all)
            self._receive(op.results, op.parent)
        else:
            self._branches(op)

    def send(self, op: Operation, numbers: Iterable[int]) -> None:
        sent = {
            number: self.give(op, op.operands[number]) for number in numbers if is_tensor(op.operands[number])
        }
        self.operands.setdefault(op, {}).update(sent)

    def send_all(self, op: Operation) -> None:
        self.send(op, range(len(op.operands)))

    def _receive(self, values: Iterable[SSAValue], block: Block | None) -> None:
        for value in filter(is_tensor, values):
            stand_in = UnrealizedConversionCastOp.create(result_types=[views.dense_type(value.type)])
            self._received[value] = stand_in.results[0]
            self.take(value, stand_in.results[0], block)

    def _for(self, op: scf.ForOp) -> None:
        block, first = op.body.block, len(op.operands) - len(op.results)
        tensors = [number for number, result in enumerate(op.results) if is_tensor(result)]
        sent = [number for number in tensors if not keeps_shape(op.results[number])]
        self.send(op, [first + number for number in sent])
        self._receive([block.args[number + 1] for number in sent], block)
        fixed = {n: self.update(op, first + n, op.results[n]) for n in tensors if n not in sent}
        for number, place in fixed.items():
            self.settle(block.args[number + 1], place)

        def finish(end: Operation) -> None:
            kept = [self.duplicate(end, self.place(end.operands[number], end)) for number in sent]
            self.move_all(
                end, [(self.place(end.operands[number], end), place) for number, place in fixed.items()]
            )
            self.operands[end] = {n: self.give(end, end.operands[n], place) for n, place in zip(sent, kept)}

        self.block(block, finish)
        self._receive([op.results[number] for number in sent], op.parent)

    def _forall(self, op: scf.ForallOp) -> None:
        block = op.regions[0].block
        for back in range(-len(op.results), 0):
            place = self.update(op, len(op.operands) + back, op.results[back])
            self.settle(block.args[back], place)

        def finish(end: Operation) -> None:
            insertions = list(end.regions[0].block.ops)
            self.obsolete += insertions
            sources = [self.place(each.operands[0], end) for each in insertions]
            targets = [
                self.box_of(end, self.of[each.operands[1]], each, each.operands[0]) for each in insertions
            ]
            self.move_all(end, list(zip(sources, targets)))

        self.block(block, finish)

    def _branches(self, op: Operation) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        for result, value in zip(op.results, _end(blocks[0]).operands if op.results else ()):
            while (earlier := destination_of(value)) is not None and op.is_ancestor(value.owner):
                value = earlier
            # An empty tensor that the branches fill gets one place for them all.
            is_outer = isinstance(value.owner, tensor.EmptyOp) and not op.is_ancestor(value.owner)
            if is_outer and is_static(value) and value not in self.of:
                self.settle(value, self.fresh(result, op, self.facts.shape(value)))
        for block in blocks:
            self._open(block, lambda end: self.operands.__setitem__(end, {}))
        ends, sent = [_end(block) for block in blocks], []
        for number, result in enumerate(op.results):
            if is_tensor(result):
                first, *others = places = [self.place(end.operands[number], end) for end in ends]
                if others and all(other.view is first.view for other in others):
                    self.settle(result, first)
                elif is_static(result):
                    self.settle(result, self.allocate(op, self.facts.shape(result), element_of(result.type)))
                    for end, place in zip(ends, places):
                        self.copy(end, place, self.of[result])
                else:
                    sent.append(number)
        for block, end in zip(blocks, ends):
            self.send(end, sent)
            self._close(block)
        self._receive([op.results[number] for number in sent], op.parent)

    def commit(self) -> None:
        """Switch the function over to the new ops."""
        for op, memrefs in self.operands.items():
            operands = (memrefs.get(number, operand) for number, operand in enumerate(op.operands))
            op.operands = [operand for operand in operands if not is_tensor(operand)]
        for old, new in self.replacements.items():
            old.replace_all_uses_with(self._latest(new))
        for op, heir in self.heirs.items():
            for region in op.regions:
                heir.add_region(op.detach_region(region))
        for op in self.obsolete:
            op.operands = []
        for op in self.obsolete:
            op.detach()
            op.erase()
        for op in self._structured:
            _retype(op, self._received)

    def _latest(self, value: SSAValue) -> SSAValue:
        while value in self.replacements:
            value = self.replacements[value]
        return value


def _retype(op: Operation, received: Mapping[SSAValue, SSAValue]) -> None:
    """Turn the tensors that an op's blocks and results receive into memrefs, and drop the others."""
    for block in (block for region in op.regions for block in region.blocks):
        for argument in [argument for argument in block.args if is_tensor(argument)]:
            if argument in received:
                new: BlockArgument = block.insert_arg(received[argument].type, argument.index)
                received[argument].replace_all_uses_with(new)
            block.erase_arg(argument)
    results = [received.get(result, result) for result in op.results]
    results = [result for result in results if not is_tensor(result)]
    properties = dict(op.properties)
    if isinstance(op, scf.ForallOp):
        properties["operandSegmentSizes"] = shaped.segments(*integers(op, "operandSegmentSizes")[:-1], 0)
    new_op = type(op).create(
        operands=op.operands,
        result_types=[result.type for result in results],
        properties=properties,
        attributes=op.attributes,
        regions=[op.detach_region(region) for region in op.regions],
        location=op.location,
    )
    assert op.parent is not None
    op.parent.insert_op_before(new_op, op)
    for old, result in zip(results, new_op.results):
        old.replace_all_uses_with(result)
    op.parent.erase_op(op)
