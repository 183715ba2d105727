"""Bufferize loops and branches.

    %r = scf.for ... iter_args(%t = %init) {         scf.for ... {
      %u = linalg.generic outs(%t)              =>     linalg.generic outs(%buffer)
      scf.yield %u                                   }

A tensor that keeps its shape stays in one buffer, so the op need not carry it at all. One whose shape may
change is passed as a heap buffer: the sender releases it, and the block that receives it frees it. So is
one that a while loop makes anew in each trip.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, SSAValue

from iree_lite.analysis.values import destination_of, integers, is_static, is_tensor, shared_destination
from iree_lite.dialects.upstream import memref, scf, tensor
from iree_lite.passes.memory.placement import Placer
from iree_lite.rewrite import shaped, views


def _terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def _stays_in_place(loop: scf.WhileOp, number: int) -> bool:
    """Whether a while loop keeps a tensor in one buffer: unless that would add a copy to each trip."""
    before, after = (region.block for region in loop.regions)
    init, forwarded = loop.operands[number], _terminator(before).operands[1:]
    if (
        not is_tensor(init)
        or not is_static(init)
        or before.args[number] not in forwarded[number : number + 1]
    ):
        return False
    origin = _terminator(after).operands[number]
    if not loop.is_ancestor(origin.owner):
        return True
    while (destination := destination_of(origin) or shared_destination(origin)) is not None:
        origin = destination
    return origin is after.args[number]


class ControlFlowBufferizer(Placer, ABC):
    """Adds ops on memrefs beside those on tensors, and records what `commit` then has to change.

    The ops on tensors stay untouched until then, since their uses say which tensors are still live.
    """

    def __init__(self, function: Operation) -> None:
        super().__init__(function)
        self.new_operands: dict[Operation, dict[int, SSAValue]] = {}
        """For an op that stays, the memrefs that replace operands. Its other tensor operands are dropped."""
        self.replacements: dict[SSAValue, SSAValue] = {}
        """The new value for each scalar or memref that an obsolete op gave."""
        self.obsolete: list[Operation] = []
        self.new_region_owners: dict[Operation, Operation] = {}
        """For an obsolete op, the new one that gets its regions."""
        self._control_flow_ops: list[Operation] = []
        self._placeholders: dict[SSAValue, SSAValue] = {}
        """For a result or block argument that becomes a memref, a value that stands in until it does."""

    @abstractmethod
    def bufferize_op(self, op: Operation) -> None: ...

    def bufferize_block(self, block: Block) -> None:
        for op in list(block.ops):
            self.bufferize_op(op)
        self._free_owned(block)

    def _bufferize_body(self, block: Block) -> Operation:
        """Bufferize all but the terminator, and return that. The caller must then call `_free_owned`."""
        *body, terminator = block.ops
        for op in body:
            self.bufferize_op(op)
        return terminator

    def _free_owned(self, block: Block) -> None:
        for buffer in self.owned.pop(block, ()):
            self.before(_terminator(block)).create(memref.DeallocOp, [buffer])

    def pass_on_heap(self, op: Operation, numbers: Iterable[int] | None = None) -> None:
        """Make `op` pass heap buffers for the tensor operands with these numbers, or else for all."""
        buffers = self.new_operands.setdefault(op, {})
        for number in range(len(op.operands)) if numbers is None else numbers:
            if is_tensor(op.operands[number]):
                buffers[number] = self.release(op, op.operands[number])

    def _receive_on_heap(self, values: Iterable[SSAValue], owner: Block | None) -> None:
        """Make the tensors among these results or block arguments heap buffers, which `owner` frees."""
        for value in filter(is_tensor, values):
            cast = UnrealizedConversionCastOp.create(result_types=[views.dense_type(value.type)])
            self._placeholders[value] = cast.results[0]
            self.acquire(value, cast.results[0], owner)

    def bufferize_control_flow(self, op: Operation) -> None:
        self._control_flow_ops.append(op)
        self.new_operands[op] = {}
        if isinstance(op, scf.ForOp):
            self._for(op)
        elif isinstance(op, scf.ForallOp):
            self._forall(op)
        elif isinstance(op, scf.WhileOp):
            self._while(op)
        else:
            self._branch(op)

    def _for(self, op: scf.ForOp) -> None:
        block = op.body.block
        carried = block.args[1:]
        first_init = len(op.operands) - len(op.results)
        tensors = [number for number, result in enumerate(op.results) if is_tensor(result)]
        on_heap = [number for number in tensors if not self.facts.keeps_sizes(op, number)]
        in_place = [number for number in tensors if number not in on_heap]

        self.pass_on_heap(op, [first_init + number for number in on_heap])
        self._receive_on_heap([carried[number] for number in on_heap], block)
        targets = [self.bind_result(op, first_init + number, op.results[number]) for number in in_place]
        for number, target in zip(in_place, targets):
            self.bind(carried[number], target)

        end = self._bufferize_body(block)
        yielded = end.operands
        # The heap buffers are filled first, since the in-place copies may overwrite their sources.
        saved = {number: self.duplicate(end, self.view_of(end, yielded[number])) for number in on_heap}
        sources = [self.view_of(end, yielded[number]) for number in in_place]
        self.parallel_copy(end, list(zip(sources, targets)))
        self.new_operands[end] = {
            number: self.release(end, yielded[number], saved[number]) for number in on_heap
        }
        self._free_owned(block)

        self._receive_on_heap([op.results[number] for number in on_heap], op.parent)

    def _forall(self, op: scf.ForallOp) -> None:
        block = op.regions[0].block
        for from_end in range(-len(op.results), 0):  # The shared outputs are the last operands and arguments.
            output = self.bind_result(op, len(op.operands) + from_end, op.results[from_end])
            self.bind(block.args[from_end], output)

        end = self._bufferize_body(block)
        inserts = list(end.regions[0].block.ops)
        self.obsolete += inserts
        sources = [self.view_of(end, insert.operands[0]) for insert in inserts]
        targets = [
            self.subview(end, self.views[insert.operands[1]], insert, insert.operands[0])
            for insert in inserts
        ]
        self.parallel_copy(end, list(zip(sources, targets)))
        self._free_owned(block)

    def _while(self, op: scf.WhileOp) -> None:
        in_place = [number for number in range(len(op.operands)) if _stays_in_place(op, number)]

        def others(count: int) -> list[int]:
            return [number for number in range(count) if number not in in_place]

        self.pass_on_heap(op, others(len(op.operands)))
        targets = [self.bind_result(op, number, op.results[number]) for number in in_place]
        for block in (region.block for region in op.regions):
            self._receive_on_heap([block.args[number] for number in others(len(block.args))], block)
            for number, target in zip(in_place, targets):
                self.bind(block.args[number], target)

            end = self._bufferize_body(block)
            first = int(isinstance(end, scf.ConditionOp))
            self.pass_on_heap(end, [first + number for number in others(len(end.operands) - first)])
            sources = [self.view_of(end, end.operands[first + number]) for number in in_place]
            self.parallel_copy(end, list(zip(sources, targets)))
            self._free_owned(block)
        self._receive_on_heap([op.results[number] for number in others(len(op.results))], op.parent)

    def _branch(self, op: Operation) -> None:
        """An scf.if, scf.index_switch or scf.execute_region."""
        blocks = [block for region in op.regions for block in region.blocks]
        if op.results:
            for result, yielded in zip(op.results, _terminator(blocks[0]).operands):
                self._share_empty_destination(op, result, yielded)

        ends = []
        for block in blocks:
            ends.append(self._bufferize_body(block))
            self.new_operands[ends[-1]] = {}

        on_heap = []
        for number, result in enumerate(op.results):
            if not is_tensor(result):
                continue
            sources = [self.view_of(end, end.operands[number]) for end in ends]
            if len(sources) > 1 and all(source.memref is sources[0].memref for source in sources):
                self.bind(result, sources[0])
            elif shared_destination(result) is not None or self.has_sizes_before(result, op):
                self.bind(result, self.allocate_like(op, result))
                for end, source in zip(ends, sources):
                    self.copy(end, source, self.views[result])
            else:
                on_heap.append(number)

        for block, end in zip(blocks, ends):
            self.pass_on_heap(end, on_heap)
            self._free_owned(block)
        self._receive_on_heap([op.results[number] for number in on_heap], op.parent)

    def _share_empty_destination(self, branch: Operation, result: SSAValue, yielded: SSAValue) -> None:
        """If a branch fills a tensor.empty from outside it, give that one buffer for all sides to write."""
        origin = yielded
        while branch.is_ancestor(origin.owner) and (destination := destination_of(origin)) is not None:
            origin = destination
        origin = shared_destination(result) or origin
        is_outer_empty = isinstance(origin.owner, tensor.EmptyOp) and not branch.is_ancestor(origin.owner)
        has_one_shape = is_static(origin) or origin is shared_destination(result)
        if is_outer_empty and has_one_shape and origin not in self.views:
            self.bind(origin, self.out_of_place(branch, result, self.facts.shape(origin)))

    def commit(self) -> None:
        """Switch the function over to the ops on memrefs, and erase those on tensors."""
        for op, memrefs in self.new_operands.items():
            operands = (memrefs.get(number, operand) for number, operand in enumerate(op.operands))
            op.operands = [operand for operand in operands if not is_tensor(operand)]
        for old, new in self.replacements.items():
            while new in self.replacements:
                new = self.replacements[new]
            old.replace_all_uses_with(new)
        for op, owner in self.new_region_owners.items():
            for region in op.regions:
                owner.add_region(op.detach_region(region))

        for op in self.obsolete:
            op.operands = []
        for op in self.obsolete:
            op.detach()
            op.erase()

        for op in self._control_flow_ops:
            _convert_block_arguments(op, self._placeholders)
            _convert_results(op, self._placeholders)


def _convert_block_arguments(op: Operation, placeholders: Mapping[SSAValue, SSAValue]) -> None:
    """Make a memref of each tensor argument that has a placeholder, and drop the other tensors."""
    for region in op.regions:
        for block in region.blocks:
            for argument in [argument for argument in block.args if is_tensor(argument)]:
                if argument in placeholders:
                    placeholder = placeholders[argument]
                    placeholder.replace_all_uses_with(block.insert_arg(placeholder.type, argument.index))
                block.erase_arg(argument)


def _convert_results(op: Operation, placeholders: Mapping[SSAValue, SSAValue]) -> None:
    """Rebuild `op` with a memref for each tensor result that has a placeholder, and no other tensors."""
    results = [placeholders.get(result, result) for result in op.results]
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
    for old, new in zip(results, new_op.results):
        old.replace_all_uses_with(new)
    op.parent.erase_op(op)
