"""Give every tensor a buffer: that of its destination where no later read conflicts, else a copy.

    %e = tensor.empty()                         %v = memref.subview %d[%i] [4] [1]
    %t = linalg.generic outs(%e)          =>    linalg.generic outs(%v)
    %r = tensor.insert_slice %t into %d[%i]     (nothing: it is there already)

`boundary.py` converts signatures and calls, and then one forward walk converts each body. `aliasing.py`
finds conflicts, `placement.py` chooses buffers, and `control_flow.py` handles loops and branches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from iree_lite.analysis.timeline import runs_once
from iree_lite.analysis.values import is_tensor
from iree_lite.dialects.upstream import arith, bufferization, func, linalg, memref, scf, tensor, vector
from iree_lite.passes.base import Pass
from iree_lite.passes.memory.aliasing import View
from iree_lite.passes.memory.boundary import convert_boundaries
from iree_lite.passes.memory.constants import ConstantGlobals
from iree_lite.passes.memory.control_flow import ControlFlowBufferizer
from iree_lite.passes.memory.dense_arguments import densify_arguments, free_copies
from iree_lite.passes.memory.placement import RESHAPES
from iree_lite.passes.memory.state import Accesses, StateAnalysis
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.editing import erase_dead, find
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.machines import Options

_DESTINATION_STYLE = linalg.StructuredOp | vector.TransferWriteOp | vector.ScatterOp | tensor.InsertOp


def _has_tensors(op: Operation) -> bool:
    return any(map(is_tensor, (*op.operands, *op.results)))


class _Bufferizer(ControlFlowBufferizer):
    def __init__(self, function: func.FuncOp, constants: ConstantGlobals, state: Sequence[Accesses]) -> None:
        super().__init__(function)
        self.constants = constants
        self.stored_by: dict[Operation, list[View]] = {}
        """The globals that a loop, a branch or a call may store to."""
        for accesses in state:
            view = self.view_of_memref(accesses.buffer)
            view.buffer.is_free_at = partial(accesses.is_overwritten_after, timeline=self.timeline)
            for writer in accesses.writers:
                self.stored_by.setdefault(writer, []).append(view)

    def bufferize_op(self, op: Operation) -> None:
        if any(len(region.blocks) > 1 for region in op.regions) and any(map(_has_tensors, op.walk())):
            cure = "run --lift-cf-to-scf first"
            raise CompileError(op, f"tensors are not supported in a region of several blocks; {cure}")
        for view in self.stored_by.get(op, ()):
            self.vacate(op, view)
        if not _has_tensors(op):
            self._bufferize_regions(op)
        elif isinstance(op, vector.TransferReadOp | vector.GatherOp):
            self.new_operands[op] = {0: self.view_of(op, op.operands[0]).memref}
        elif isinstance(op, func.ReturnOp):
            self.pass_on_heap(op)
        elif isinstance(op, scf.ForOp | scf.ForallOp | scf.WhileOp) or runs_once(op):
            self.bufferize_control_flow(op)
        else:
            self.obsolete.append(op)
            self._replace(op)

    def _bufferize_regions(self, op: Operation) -> None:
        for region in op.regions:
            for block in region.blocks:
                self.bufferize_block(block)

    def _replace(self, op: Operation) -> None:
        """Emit what takes the place of an op on tensors, and bind its results."""
        if isinstance(op, _DESTINATION_STYLE):
            self._destination_style(op)
        elif isinstance(op, arith.ConstantOp):
            constant = self.constants.get_global(self.before(op), op)
            self.bind(op.result, View.of_new_buffer(constant, writable=False))
        elif isinstance(op, tensor.ExtractSliceOp | RESHAPES):
            self._slice_or_reshape(op)
        elif isinstance(op, tensor.InsertSliceOp):
            self._insert_slice(op)
        elif isinstance(op, tensor.ExtractOp | tensor.DimOp):
            self.replacements[op.results[0]] = self._extract_or_dim(op)
        elif isinstance(op, func.CallOp):
            self._call(op)
        elif isinstance(op, bufferization.ToTensorOp):
            self._to_tensor(op)
        elif isinstance(op, bufferization.ToBufferOp):
            self.replacements[op.results[0]] = self._to_buffer(op)
        elif isinstance(op, bufferization.MaterializeInDestinationOp):
            self._materialize(op)
        elif not isinstance(op, tensor.EmptyOp):  # That gets a buffer from the op that fills it.
            raise CompileError(op, f"cannot bufferize {op.name}")

    def _destination_style(self, op: Operation) -> None:
        """An op whose results are updated versions of its last tensor operands."""
        operands = list(op.operands)
        tensors = [number for number, operand in enumerate(operands) if is_tensor(operand)]
        input_count = len(tensors) - len(op.results)
        for number, result in zip(tensors[input_count:], op.results):
            operands[number] = self.bind_result(op, number, result).memref
        for number in tensors[:input_count]:
            operands[number] = self.view_of(op, operands[number]).memref
        self._rebuild_on_memrefs(op, operands)

    def _call(self, op: func.CallOp) -> None:
        """A call of a plain function, which only reads its arguments and takes a dense buffer per result."""
        b = self.before(op)
        for result in op.results:
            self.bind(result, self.out_of_place(op, result, self.facts.shape(result), dense=True))

        operands = []
        for value in (*op.operands, *op.results):
            if not is_tensor(value):
                operands.append(value)
                continue
            view = self.view_of(op, value)
            if not views.is_dense(view.memref):
                view = self.duplicate(op, view)
            operands.append(shaped.cast(b, view.memref, views.dense_type(value.type)))
        self._rebuild_on_memrefs(op, operands)

    def _rebuild_on_memrefs(self, op: Operation, operands: list[SSAValue]) -> None:
        """Emit the same op with these operands and no results."""
        self._bufferize_regions(op)
        cls = memref.StoreOp if isinstance(op, tensor.InsertOp) else type(op)
        new = self.before(op).create(cls, operands, (), (), **op.properties)
        new.attributes.update(op.attributes)
        self.new_region_owners[op] = new

    def _slice_or_reshape(self, op: Operation) -> None:
        base = self.views.get(op.operands[0])
        if base is None:  # A view of an empty tensor is empty too.
            return
        result = op.results[0]
        if isinstance(op, tensor.ExtractSliceOp):
            view = self.subview(op, base, op, result)
        else:
            view = self.reshape(op, base, op, result) or self.reshape(
                op, self.duplicate(op, base), op, result
            )
        assert view is not None
        self.bind(result, view)

    def _insert_slice(self, op: tensor.InsertSliceOp) -> None:
        source = self.views.get(op.source)
        whole = self.early_destinations.get(op) or self.views.get(op.dest)
        if source is not None and whole is not None:
            target = whole.subset.slice(self.facts.shape(whole.memref), self.facts.slice(op))
            if source.subset is target:  # The source was built in place.
                self.bind(op.results[0], whole)
                return

        whole = self.bind_result(op, 1, op.results[0])
        if source is not None:
            self.copy(op, self.views[op.source], self.subview(op, whole, op, op.source))

    def _extract_or_dim(self, op: tensor.ExtractOp | tensor.DimOp) -> SSAValue:
        b = self.before(op)
        source, *indices = op.operands
        if isinstance(op, tensor.DimOp) and (axis := self.facts.of(indices[0]).constant) is not None:
            sizes = self.facts.shape(source)
            return b.index(sizes[axis] if 0 <= axis < len(sizes) else 0)
        cls = memref.DimOp if isinstance(op, tensor.DimOp) else memref.LoadOp
        return b.create(cls, [self.view_of(op, source).memref, *indices], op.result_types).results[0]

    def _to_tensor(self, op: Operation) -> None:
        """Without `restrict`, other ops may change the memref, so the tensor is a copy."""
        view = self.view_of_memref(op.operands[0])
        if "writable" not in op.properties:
            view = View.of_new_buffer(view.memref, writable=False)
        elif isinstance(view.memref, BlockArgument):  # The caller keeps it, as it does the state.
            view.buffer.is_free_at = lambda op: True
        if "restrict" not in op.properties:
            view = self.duplicate(op, view)
        self.bind(op.results[0], view)

    def _to_buffer(self, op: Operation) -> SSAValue:
        """The analysis does not follow memrefs, so this one is a copy unless neither side can write."""
        view = self.view_of(op, op.operands[0])
        is_read_only = "read_only" in op.properties and not view.buffer.writable
        if not (is_read_only and views.is_dense(view.memref)):
            view = self.duplicate(op, view)
        return shaped.cast(self.before(op), view.memref, op.results[0].type)

    def _materialize(self, op: Operation) -> None:
        value, destination = op.operands
        if op.results:  # The destination is a tensor, and so only a hint.
            self.bind(op.results[0], self.view_of(op, value))
            return
        target = self.view_of_memref(destination)
        if value in self.views and self.views[value] != target:
            # This write cannot go elsewhere, so the tensors that it would change move out of its way.
            self.vacate(op, target)
            self.copy(op, self.views[value], target)


@dataclass(frozen=True)
class BufferizeFunctions(Pass):
    """Turn tensors into memrefs, in place where that is provably safe.

    A function of static tensors gets its results as trailing arguments; any other returns heap buffers.
    With `dense-arguments`, it starts by copying any tensor that its caller passes with other strides.
    """

    name = "bufferize-functions"
    dense_arguments: bool = True

    def run(self, module: ModuleOp, options: Options) -> None:
        convert_boundaries(module)
        constants, state = ConstantGlobals(), StateAnalysis(module)
        for function in find(module, func.FuncOp):
            arguments = densify_arguments(function) if self.dense_arguments else []
            bufferizer = _Bufferizer(function, constants, state.prepare(function))
            bufferizer.bufferize_op(function)
            bufferizer.commit()
            free_copies(function, arguments)
            erase_dead([function])
