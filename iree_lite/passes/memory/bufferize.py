"""Give every tensor a place in memory: in place where that is provably safe, else in a copy.

    %e = tensor.empty()                         %v = memref.subview %d[%i] [4] [1]
    %t = linalg.generic outs(%e)          =>    linalg.generic outs(%v)
    %r = tensor.insert_slice %t into %d[%i]     (nothing: it is there already)

One forward walk. `places.py` has the rule that makes it safe, `placement.py` the choices,
`regions.py` control flow, and `boundary.py` arguments, results and bindings.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, TensorType, UnrankedTensorType
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.timeline import runs_once
from iree_lite.analysis.values import element_of, is_tensor
from iree_lite.dialects.upstream import arith, bufferization, func, linalg, memref, scf, tensor, vector
from iree_lite.extensions.winograd import decompose_winograd
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.decompose import decompose_extensions
from iree_lite.passes.codegen.vectorize import store_views
from iree_lite.passes.memory.boundary import convert_boundaries
from iree_lite.passes.memory.constants import Constants
from iree_lite.passes.memory.placement import RESHAPES
from iree_lite.passes.memory.places import Buffer, Place
from iree_lite.passes.memory.regions import RegionWalker
from iree_lite.passes.normalize.generalize import generalize_unstructured
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.editing import erase_dead, find
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.machines import Options


def _holds_tensors(op: Operation) -> bool:
    return any(
        isinstance(value.type, TensorType | UnrankedTensorType) for value in (*op.operands, *op.results)
    )


class _Bufferizer(RegionWalker):
    def __init__(self, function: func.FuncOp, constants: Constants) -> None:
        super().__init__(function)
        self.constants = constants

    def op(self, op: Operation) -> None:
        if not _holds_tensors(op):
            self._regions(op)
        elif any(isinstance(value.type, UnrankedTensorType) for value in (*op.operands, *op.results)):
            raise CompileError(op, "unranked tensors are not supported")
        elif isinstance(op, vector.TransferReadOp | vector.GatherOp):
            self.operands[op] = {0: self.place(op.operands[0], op).view}
        elif isinstance(op, func.ReturnOp):
            self.send_all(op)
        elif isinstance(op, scf.ForOp | scf.ForallOp | scf.WhileOp) or runs_once(op):
            self.structured(op)
        else:
            self.obsolete.append(op)
            if not (self._view(op) or self._write(op) or self._read(op)):
                raise CompileError(op, f"cannot bufferize {op.name}")

    def _regions(self, op: Operation) -> None:
        for region in op.regions:
            if len(region.blocks) > 1 and any(map(_holds_tensors, region.walk())):
                raise CompileError(op, "tensors are not supported in a region of several blocks; use scf ops")
            for block in region.blocks:
                self.block(block)

    def _view(self, op: Operation) -> bool:
        """Ops whose result is memory that is already there."""
        if isinstance(op, tensor.EmptyOp):
            return True
        if isinstance(op, arith.ConstantOp):
            self.settle(op.result, Place(self.constants.view(self.at(op), op), Buffer(writable=False)))
        elif isinstance(op, bufferization.ToTensorOp):
            place = self.external(op.operands[0])
            if "writable" not in op.properties:
                place = Place(place.view, Buffer(writable=False))
            self.settle(op.results[0], place if "restrict" in op.properties else self.duplicate(op, place))
        elif not isinstance(op, tensor.ExtractSliceOp | RESHAPES):
            return False
        elif (base := self.of.get(op.operands[0])) is not None:  # A view of an empty tensor is empty too.
            result = op.results[0]
            if isinstance(op, tensor.ExtractSliceOp):
                place = self.box_of(op, base, op, result)
            else:
                place = self.reshaped(op, base, op, result) or self.reshaped(
                    op, self.duplicate(op, base), op, result
                )
            assert place is not None
            self.settle(result, place)
        return True

    def _write(self, op: Operation) -> bool:
        if isinstance(op, tensor.InsertSliceOp):
            self._insert(op)
        elif isinstance(op, bufferization.MaterializeInDestinationOp):
            self._materialize(op)
        elif isinstance(op, func.CallOp):
            self._call(op)
        elif isinstance(
            op, linalg.StructuredOp | vector.TransferWriteOp | vector.ScatterOp | tensor.InsertOp
        ):
            operands = list(op.operands)
            updated = [number for number, operand in enumerate(operands) if is_tensor(operand)]
            updated = updated[len(updated) - len(op.results) :]
            for number, operand in enumerate(op.operands):
                if is_tensor(operand) and number not in updated:
                    operands[number] = self.place(operand, op).view
            for number, result in zip(updated, op.results):
                operands[number] = self.update(op, number, result).view
            self._on_memrefs(op, operands)
        else:
            return False
        return True

    def _call(self, op: func.CallOp) -> None:
        """A plain function only reads its arguments, and writes each result to dense memory of our choice."""
        b, operands = self.at(op), list(op.operands)
        for result in op.results:
            sizes = self.facts.shape(result)
            place = self.fresh(result, op, sizes)
            is_dense = views.is_dense(place.view)
            self.settle(result, place if is_dense else self.allocate(op, sizes, element_of(result.type)))
        for number, value in enumerate([*op.operands, *op.results]):
            if is_tensor(value):
                place = self.place(value, op)
                view = (place if views.is_dense(place.view) else self.duplicate(op, place)).view
                operands[number : number + 1] = [shaped.cast(b, view, views.dense_type(value.type))]
        self._on_memrefs(op, operands)

    def _on_memrefs(self, op: Operation, operands: list[SSAValue]) -> None:
        self._regions(op)
        cls = memref.StoreOp if isinstance(op, tensor.InsertOp) else type(op)
        new = self.at(op).create(cls, operands, (), (), **op.properties)
        new.attributes.update(op.attributes)
        self.heirs[op] = new

    def _insert(self, op: tensor.InsertSliceOp) -> None:
        source, whole = self.of.get(op.source), self.reserved.get(op) or self.of.get(op.dest)
        if source is not None and whole is not None:
            step = self.facts.shape(whole.view), self.facts.slice(op)
            if source == Place(source.view, whole.buffer, (*whole.path, step)):
                return self.settle(op.results[0], whole)
        whole = self.update(op, 1, op.results[0])
        if source is not None:
            self.copy(op, source, self.box_of(op, whole, op, op.source))

    def _materialize(self, op: Operation) -> None:
        value, destination = op.operands
        if op.results:
            return self.settle(op.results[0], self.place(value, op))
        target = self.external(destination)
        if value in self.of and self.of[value] != target:
            for tenant in list(self.endangered(target, op)):
                self.settle(tenant, self.duplicate(op, self.of[tenant]))
            self.copy(op, self.of[value], target)

    def _read(self, op: Operation) -> bool:
        b = self.at(op)
        if isinstance(op, tensor.DimOp) and (axis := self.facts.of(op.operands[1]).constant) is not None:
            sizes = self.facts.shape(op.operands[0])
            new = b.index(sizes[axis] if 0 <= axis < len(sizes) else 0)
        elif isinstance(op, tensor.ExtractOp | tensor.DimOp):
            cls = memref.DimOp if isinstance(op, tensor.DimOp) else memref.LoadOp
            new = b.create(
                cls, [self.place(op.operands[0], op).view, *op.operands[1:]], op.result_types
            ).results[0]
        elif isinstance(op, bufferization.ToBufferOp):
            # Memrefs are outside the analysis, so one gets a copy unless neither side can write.
            place = self.place(op.operands[0], op)
            is_shared = (
                "read_only" in op.properties and not place.buffer.writable and views.is_dense(place.view)
            )
            new = shaped.cast(b, (place if is_shared else self.duplicate(op, place)).view, op.results[0].type)
        else:
            return False
        self.replacements[op.results[0]] = new
        return True


@dataclass(frozen=True)
class Bufferize(Pass):
    """Turn tensors into memrefs, in place where that is provably safe.

    A function of static tensors gets its results as trailing arguments; any other returns heap buffers.
    """

    name = "bufferize"

    def run(self, module: ModuleOp, options: Options) -> None:
        decompose_extensions(module, options)
        generalize_unstructured(module)
        decompose_winograd(module)
        store_views(module, options, (tensor.PadOp,))
        convert_boundaries(module)
        constants = Constants()
        for function in find(module, func.FuncOp):
            bufferizer = _Bufferizer(function, constants)
            bufferizer.op(function)
            bufferizer.commit()
            erase_dead([function])
