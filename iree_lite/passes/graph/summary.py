"""Describe the work of a function in a few words, such as `matmul_128x64x32_f32`.

The root is the costliest op. A structured root is named as IREE names it. Any other root is followed
by the ops that consume it: `pad_winograd_input_transform_11x11x16x8x8xf32_generic`.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.values import Facts
from iree_lite.dialects import flow
from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.extensions import extension_of, is_view_extension

_MOST_TYPES = 12
"""An op with more operands, as an unrolled one has, names each type once."""
_MOST_CONSUMERS = 4
"""The many ops of a norm or a quantization would make the name too long to read."""
# IREE's weights. They only rank ops, so they must be the same for the names to be.
_DYNAMIC_SIZE, _REDUCTION_WEIGHT, _UNSTRUCTURED_WEIGHT = 1024, 2, 10

_MULTIPLY_ADDS = {("arith.mulf", "arith.addf"), ("arith.muli", "arith.addi"), ("arith.andi", "arith.ori")}


def summarize(function: Operation) -> str | None:
    ops = list(function.walk(region_first=True))
    work = [op for op in ops if isinstance(op, linalg.DestinationOp | linalg.RelayoutOp)]
    if work and all(isinstance(op, linalg.RelayoutOp) for op in work):
        return f"{_short_name(work[-1])}_{operand_element(work[-1].operands[0])}"
    root = max((op for op in reversed(ops) if isinstance(op, linalg.DestinationOp)), key=_cost, default=None)
    if root is None:
        stored = (op.value.owner for op in ops if isinstance(op, flow.TensorStoreOp))
        return "slow_memcpy" if any(isinstance(op, flow.TensorLoadOp) for op in stored) else None
    if isinstance(root, linalg.StructuredOp):
        unpacks, packs = isinstance(work[0], linalg.UnpackOp), isinstance(work[-1], linalg.PackOp)
        return "unpack_" * unpacks + _structured_summary(root) + "_pack" * packs
    main = _largest_operand(root)
    padded = any(is_view_extension(op) for op in _producers(root, ops))
    shape = f"{_spell(operand_shape(main))}x{operand_element(main)}"
    if (extension := extension_of(root)) and (sizes := extension(root, Facts()).shape_in_name()):
        shape = _spell(sizes)
    consumers = islice(_consumers(root, ops), _MOST_CONSUMERS)
    return "_".join([*["pad"] * padded, _short_name(root), shape, *map(_consumer_name, consumers)])


def _volume(sizes: Sequence[int]) -> int:
    return prod(_DYNAMIC_SIZE if size == DYNAMIC_INDEX else size for size in sizes)


def _largest_operand(op: Operation) -> SSAValue:
    return max(op.operands, key=lambda operand: _volume(operand_shape(operand)))


def _cost(op: linalg.DestinationOp) -> int:
    if isinstance(op, linalg.StructuredOp):
        return _volume(op.loop_sizes) * (_REDUCTION_WEIGHT if "reduction" in op.iterators else 1)
    return _volume(operand_shape(_largest_operand(op))) * _UNSTRUCTURED_WEIGHT


def _spell(sizes: Sequence[int]) -> str:
    return "x".join("D" if size == DYNAMIC_INDEX else str(size) for size in sizes)


def _short_name(op: Operation) -> str:
    return op.name.partition(".")[2].replace(".", "_")


def _producers(root: linalg.DestinationOp, ops: Sequence[Operation]) -> set[object]:
    """The ops whose data reaches the root's inputs."""
    found: set[object] = {value.owner for value in root.inputs}
    for op in reversed(ops):
        if op in found and not isinstance(op, tensor.DimOp):
            found.update(operand.owner for operand in op.operands)
    return found


def _consumers(root: Operation, ops: Sequence[Operation]) -> Iterator[Operation]:
    """The ops that compute on the root's results, directly or not. Views and stores only pass them on."""
    reached: set[object] = {root}
    for op in ops[ops.index(root) + 1 :]:
        uses_root = op in reached or any(operand.owner in reached for operand in op.operands)
        if uses_root and not isinstance(op, tensor.DimOp):
            reached.update((op, op.parent_op()))
            if isinstance(op, linalg.DestinationOp | linalg.RelayoutOp) or is_view_extension(op):
                yield op


def _is_permutation(indexing: AffineMap) -> bool:
    return len(indexing.results) == indexing.num_dims and indexing.is_projected_permutation()


def _consumer_name(op: Operation) -> str:
    if isinstance(op, linalg.GenericOp) and (len(op.inputs), len(op.outputs)) == (1, 1):
        block, (source, target) = op.body.block, op.maps
        copies = len(block.ops) == 1 and list(next(iter(block.ops)).operands) == [block.args[0]]
        if copies and _is_permutation(target) and source.is_projected_permutation(allow_zero_in_results=True):
            order = [
                target.results.index(index) for index in source.results if isinstance(index, AffineDimExpr)
            ]
            transposes, broadcasts = order != sorted(order), len(order) < target.num_dims
            if transposes != broadcasts:
                return "transpose" if transposes else "broadcast"
    return _short_name(op)


def _structured_summary(op: linalg.StructuredOp) -> str:
    if len(op.body.block.ops) == 1 and all(map(_is_permutation, op.maps)):
        kind = "transpose"
    elif isinstance(op, linalg.GenericOp):
        kind = _elementwise_kind(op) or _reduction_kind(op) or "generic"
    else:
        kind = _short_name(op)
    if not op.iterators:
        return kind
    types = [str(operand_element(operand)) for operand in op.operands]
    if len(types) > _MOST_TYPES:
        types = list(dict.fromkeys(types))
    return f"{kind}_{_spell(op.loop_sizes)}_{'x'.join(types if len(set(types)) > 1 else types[:1])}"


def _elementwise_kind(op: linalg.GenericOp) -> str | None:
    inputs, outputs = op.maps[: len(op.inputs)], op.maps[len(op.inputs) :]
    if not all(map(_is_permutation, outputs)):
        return None
    if not all(indexing.is_projected_permutation(allow_zero_in_results=True) for indexing in inputs):
        return None
    full = [indexing for indexing in inputs if _is_permutation(indexing)]
    if not full:
        return "elementwise_broadcast"
    return (
        "elementwise"
        if {*full, *outputs} == {AffineMap.identity(len(op.iterators))}
        else "elementwise_transpose"
    )


def _reduction_kind(op: linalg.GenericOp) -> str | None:
    binary = (len(op.inputs), len(op.outputs)) == (2, 1)
    if not binary and _is_contraction(op) and _has_alike_products(op):
        return "horizontal_multi_contract"
    if binary and _is_contraction(op):
        if _has_vector_input(op):
            return "matvec_like"
        return "matmul_like" if op.iterators.count("parallel") > 1 else "contract"
    if binary and _slides_window(op):
        return "conv"
    return "reduction" if "reduction" in op.iterators else None


def _before_casts(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, Operation) and len(op.operands) == 1 and is_side_effect_free(op):
        value = op.operands[0]
    return value


def _sources(value: SSAValue) -> tuple[str, set[SSAValue]]:
    """The name and the operands of the op that gives a value."""
    op = _before_casts(value).owner
    return (op.name, set(map(_before_casts, op.operands))) if isinstance(op, Operation) else ("", set())


def _is_contraction(op: linalg.GenericOp) -> bool:
    """Whether each output accumulates the product of the first input and one more input of its own."""
    if "reduction" not in op.iterators or not 1 < len(op.inputs) == len(op.outputs) + 1:
        return False
    shared, *factors = op.body.block.args[: len(op.inputs)]
    totals, terminator = op.body.block.args[len(op.inputs) :], op.body.block.last_op
    assert terminator is not None
    for factor, total, yielded in zip(factors, totals, terminator.operands):
        add, terms = _sources(yielded)
        if total not in terms or len(terms) != 2:
            return False
        multiply, multiplied = _sources((terms - {total}).pop())
        if (multiply, add) not in _MULTIPLY_ADDS or multiplied != {shared, factor}:
            return False
    return all(indexing.is_projected_permutation() for indexing in op.maps)


def _has_alike_products(op: linalg.GenericOp) -> bool:
    """Whether all the contractions that share the first input are matrix products over the same loops."""
    factors, outputs = op.maps[1 : len(op.inputs)], op.maps[len(op.inputs) :]
    loops = {(frozenset(a.used_dims()), frozenset(b.used_dims())) for a, b in zip(factors, outputs)}
    return len(loops) == 1 and not any(map(_is_permutation, op.maps))


def _has_vector_input(op: linalg.GenericOp) -> bool:
    """Whether one input is a single row or column, apart from batch loops."""
    first, second, output = (indexing.used_dims() for indexing in op.maps)
    loops = enumerate(zip(op.iterators, op.loop_sizes))
    wide = {loop for loop, (kind, size) in loops if kind == "parallel" and size != 1} - (
        first & second & output
    )
    return not (wide & first and wide & second)


def _scaled_loop(term: AffineExpr) -> int | None:
    if isinstance(term, AffineBinaryOpExpr) and term.kind is AffineBinaryOpKind.Mul:
        term = term.rhs if isinstance(term.lhs, AffineConstantExpr) else term.lhs
    return term.position if isinstance(term, AffineDimExpr) else None


def _slides_window(op: linalg.GenericOp) -> bool:
    """Whether the first input has an index `a * i + b * j` in which a loop of the output takes part."""
    indices, output = op.maps[0].results, op.maps[-1].results
    for index in indices:
        if isinstance(index, AffineBinaryOpExpr) and index.kind is AffineBinaryOpKind.Add:
            loops = [loop for loop in map(_scaled_loop, (index.lhs, index.rhs)) if loop is not None]
            alone = all(sum(loop in other.used_dims() for other in indices) == 1 for loop in loops)
            if alone and any(op.iterators[i] == "parallel" and AffineDimExpr(i) in output for i in loops):
                return True
    return False
