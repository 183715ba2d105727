"""Reduce the many ops that a program may use to the few that later passes know.

linalg.matmul, linalg.fill, ...   =>  linalg.generic
linalg.softmax                    =>  generics: max, exp(x - max), sum, 1 / sum, product
tensor.generate, splat, bitcast   =>  linalg.generic
LinalgExt gather, arg_compare     =>  linalg.generic
arith and math ops on tensors     =>  linalg.generic
tensor.concat, from_elements      =>  insertions into a tensor.empty
tensor.reshape                    =>  tensor.collapse_shape, then tensor.expand_shape
a large splat constant            =>  linalg.generic
tensor.rank                       =>  a constant
affine.(de)linearize_index        =>  affine.apply
linalg.range, linalg.slice        =>  memref.subview

`relayouts.py` adds pack, unpack, gather and scatter, and `vector_folds.py` the higher vector ops.
`composites.py` adds fft, im2col and their kin, and `rare_arith.py` scales and rounding modes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ModuleOp,
    f32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index, delinearize, linearize
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import Facts, Slice, bits_of, element_of, is_tensor, static_shape
from iree_lite.dialects.upstream import affine, arith, bufferization, linalg, math, memref, tensor, vector
from iree_lite.extensions import extension_of, loop_nest_ops
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize import relayouts
from iree_lite.passes.normalize import vector_folds as folds
from iree_lite.passes.normalize.composites import decompose_composites
from iree_lite.passes.normalize.ranges import lower_ranges
from iree_lite.passes.normalize.rare_arith import expand_rare_arith
from iree_lite.passes.normalize.splats import splats_to_fills
from iree_lite.passes.normalize.tensor_arithmetic import as_generic, is_tensor_arithmetic, merge_long_chains
from iree_lite.rewrite import reshapes, shaped, views
from iree_lite.rewrite.bits import bitcast
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace
from iree_lite.rewrite.generics import current_indices, generalize_named
from iree_lite.rewrite.pads import border_at
from iree_lite.rewrite.size_checks import assert_equal_sizes
from iree_lite.rewrite.sizes import ShallowFacts
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.elements import is_small_float
from iree_lite.target.machines import Options


def _softmax(b: Builder, op: linalg.SoftmaxOp) -> Sequence[SSAValue]:
    source, output = op.operands
    sizes, element = b.facts.shape(output), element_of(output.type)
    if is_small_float(element):
        raise CompileError(op, f"a softmax in {element} is not supported; widen its input")
    wide = f32 if bits_of(element) < 32 else element  # A long sum in 16 bits would stop growing.
    each = AffineMap.identity(len(sizes))
    row = each.drop_results([axis == op.dimension for axis in range(len(sizes))])
    row_sizes = [size for axis, size in enumerate(sizes) if axis != op.dimension]
    buffers: list[SSAValue] = []

    def per_row(type: Attribute) -> SSAValue:
        """A new tensor or buffer with one element for each row."""
        if is_tensor(output):
            return shaped.empty(b, row_sizes, type)
        buffers.append(views.allocate(b, row_sizes, type))
        return buffers[-1]

    def step(body: Callable[..., SSAValue], *operands: SSAValue) -> SSAValue:
        """One generic whose last operand is its output. Each operand has a value per element or per row."""
        maps = [each if len(static_shape(operand)) == len(sizes) else row for operand in operands]
        iterators = None
        if each not in maps:
            maps = [AffineMap.identity(len(row_sizes))] * len(maps)
        elif maps[-1] is row:
            iterators = ["reduction" if axis == op.dimension else "parallel" for axis in range(len(sizes))]
        *inputs, last = zip(operands, maps)
        made = shaped.generic(b, inputs, [last], lambda elements: [body(*elements)], iterators)
        return made.results[0] if made.results else operands[-1]

    def convert(cls: type[Operation], value: SSAValue, type: Attribute) -> SSAValue:
        return value if value.type == type else b.cast(cls, value, type)

    def exponential(x: SSAValue, maximum: SSAValue, _: SSAValue) -> SSAValue:
        return b.unary(math.ExpOp, b.binary(arith.SubfOp, x, maximum))

    def scaled(x: SSAValue, factor: SSAValue, _: SSAValue) -> SSAValue:
        return convert(
            arith.TruncFOp, b.binary(arith.MulfOp, convert(arith.ExtFOp, x, wide), factor), element
        )

    maxima = step(lambda _: b.constant(-inf, element), per_row(element))
    # The cheaper maximum passes over a NaN, which still reaches the whole row through the sum.
    maxima = step(lambda x, maximum: b.binary(arith.MaxnumfOp, x, maximum), source, maxima)
    exponentials = step(
        exponential, source, maxima, shaped.empty(b, sizes, element) if is_tensor(output) else output
    )
    sums = step(lambda _: b.constant(0.0, wide), per_row(wide))
    sums = step(
        lambda x, total: b.binary(arith.AddfOp, convert(arith.ExtFOp, x, wide), total), exponentials, sums
    )
    factors = step(lambda total, _: b.binary(arith.DivfOp, b.constant(1.0, wide), total), sums, per_row(wide))
    result = step(scaled, exponentials, factors, output)
    assert op.prev_op is not None
    op.prev_op.attributes.update(op.attributes)
    for buffer in buffers:
        b.create(memref.DeallocOp, [buffer])
    return [result] if op.results else []


def _generate(b: Builder, op: tensor.GenerateOp) -> Sequence[SSAValue]:
    same = AffineMap.identity(len(static_shape(op.results[0])))
    output = (shaped.empty_like(b, op.results[0]), same)
    return shaped.generic(b, [], [output], lambda _: [border_at(b, op, current_indices(b, same))]).results


def _splat(b: Builder, op: Operation) -> Sequence[SSAValue]:
    return [shaped.fill(b, op.operands[0], shaped.empty_like(b, op.results[0]))]


def _alloc_tensor(b: Builder, op: Any) -> Sequence[SSAValue]:
    """Tensors are values, so a copy is the tensor itself."""
    return [op.copy or b.create(tensor.EmptyOp, op.dynamic_sizes, op.result_types).results[0]]


def _bitcast(b: Builder, op: Operation) -> Sequence[SSAValue]:
    source, element = op.operands[0], element_of(op.results[0].type)
    if element_of(source.type) == element:
        return [source]
    same = AffineMap.identity(len(static_shape(source)))
    inputs, outputs = [(source, same)], [(shaped.empty_like(b, source, element), same)]
    return shaped.generic(b, inputs, outputs, lambda xs: [bitcast(b, xs[0], element)]).results


def _concat(b: Builder, op: tensor.ConcatOp) -> Sequence[SSAValue]:
    axis, shapes = op.dim.value.data, [b.facts.shape(part) for part in op.operands]
    sizes = list(shapes[0])
    sizes[axis] = sum((shape[axis] for shape in shapes), Index())
    sizes = [size if n == DYNAMIC_INDEX else Index(n) for size, n in zip(sizes, static_shape(op.results[0]))]
    whole, offsets = shaped.empty(b, sizes, element_of(op.results[0].type)), [Index()] * len(sizes)
    for part, shape in zip(op.operands, shapes):
        if 0 not in shape:
            extents = [*sizes[:axis], shape[axis], *sizes[axis + 1 :]]
            whole = shaped.insert_slice(b, part, whole, Slice.dense(offsets, extents))
        offsets[axis] += shape[axis]
    return [whole]


def _from_elements(b: Builder, op: Operation) -> Sequence[SSAValue]:
    whole, sizes = shaped.empty_like(b, op.results[0]), b.facts.shape(op.results[0])
    for offset, element in enumerate(op.operands):
        whole = shaped.store(b, element, whole, delinearize(Index(offset), sizes))
    return [whole]


def _reshape(b: Builder, op: Operation) -> Sequence[SSAValue]:
    source, shape = op.operands
    sizes = [
        b.facts.of(shaped.load(b, shape, [Index(axis)])) if n == DYNAMIC_INDEX else Index(n)
        for axis, n in enumerate(static_shape(op.results[0]))
    ]
    return [reshapes.reshaped(b, source, sizes)]


def _basis(b: Builder, op: affine.LinearizeIndexOp | affine.DelinearizeIndexOp) -> list[Index]:
    """The outermost size may be left out, and is never needed."""
    return [Index(1), *b.facts.mixed(op, "static_basis", op.dynamic_basis)][-len(op.multi_index) :]


def _linearize(b: Builder, op: affine.LinearizeIndexOp) -> Sequence[SSAValue]:
    return [b.index(linearize([b.facts.of(index) for index in op.multi_index], _basis(b, op)))]


def _delinearize(b: Builder, op: affine.DelinearizeIndexOp) -> Sequence[SSAValue]:
    return [b.index(index) for index in delinearize(b.facts.of(op.linear_index), _basis(b, op))]


_REWRITES: dict[type[Operation], Callable[[Builder, Any], Sequence[SSAValue]]] = {
    linalg.SoftmaxOp: _softmax,
    linalg.PackOp: relayouts.relayout,
    linalg.UnpackOp: relayouts.relayout,
    tensor.GatherOp: relayouts.gather,
    tensor.ScatterOp: relayouts.scatter,
    vector.ContractOp: folds.fold,
    vector.OuterProductOp: folds.fold,
    vector.MultiReductionOp: folds.fold,
    vector.MaskOp: folds.unmask,
    vector.InterleaveOp: folds.interleave,
    vector.DeinterleaveOp: folds.deinterleave,
    vector.ToElementsOp: folds.to_elements,
    tensor.GenerateOp: _generate,
    tensor.SplatOp: _splat,
    bufferization.AllocTensorOp: _alloc_tensor,
    tensor.BitcastOp: _bitcast,
    tensor.ConcatOp: _concat,
    tensor.FromElementsOp: _from_elements,
    tensor.ReshapeOp: _reshape,
    tensor.RankOp: lambda b, op: [b.constant(len(static_shape(op.operands[0])))],
    affine.LinearizeIndexOp: _linearize,
    affine.DelinearizeIndexOp: _delinearize,
}


def generalize(root: Operation) -> None:
    decompose_composites(root)
    for op in reversed(list(find(root, linalg.StructuredOp))):  # Inner ops first, as bodies are copied.
        generalize_named(op)
    for op in loop_nest_ops(root):
        if (extension := extension_of(op)) and extension.is_one_generic and op.results:
            single = extension(op, Facts())
            assert_equal_sizes(Builder(op), op, single.equal_sizes())
            single.replace_op(Schedule())
    generalize_unstructured(root)
    splats_to_fills(root)


def generalize_unstructured(root: Operation) -> None:
    """Rewrite all that `generalize` does, but the named linalg ops and the LinalgExt ops."""
    lower_ranges(root)
    merge_long_chains(root)
    facts = ShallowFacts()
    for op in [
        op for op in root.walk(region_first=True) if type(op) in _REWRITES or is_tensor_arithmetic(op)
    ]:
        if op.parent is not None and not isinstance(op.parent_op(), vector.MaskOp):
            replace(op, _REWRITES.get(type(op), as_generic)(Builder(op, facts), op))


@dataclass(frozen=True)
class Generalize(Pass):
    """Rewrite named linalg ops, softmax and the rarer tensor and vector ops as simpler ones."""

    name = "generalize"

    def run(self, module: ModuleOp, options: Options) -> None:
        generalize(module)
        expand_rare_arith(module, options.target)
