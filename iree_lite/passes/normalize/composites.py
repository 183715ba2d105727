"""The LinalgExt ops that only have to be right, as generics, loops and the extension ops.

A rule gets the op's operands with a tensor for each memref, and gives the new value of each output.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import pi
from typing import Any

from xdsl.dialects.builtin import VectorType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from iree_lite.analysis.index import Index, delinearize, maximum, minimum
from iree_lite.analysis.values import Slice, element_of, is_integer
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import arith, linalg, math, vector
from iree_lite.dialects.upstream.linalg.contractions import signature_maps
from iree_lite.dialects.upstream.linalg.named import projection
from iree_lite.passes.normalize.online_softmax import exp_reduction, online_attention
from iree_lite.passes.normalize.quantization import dequantize, quantize
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import find, inline, replace
from iree_lite.rewrite.generics import current_indices
from iree_lite.rewrite.size_checks import assert_equal_sizes
from iree_lite.support.diagnostics import CompileError


def _tabulate(
    b: Builder, sizes: Sequence[Index], element: Attribute, value_at: Callable[[list[Index]], SSAValue]
) -> SSAValue:
    """A new tensor, from a function of the position."""
    each = AffineMap.identity(len(sizes))
    output = shaped.empty(b, sizes, element), each
    return shaped.generic(b, [], [output], lambda _: [value_at(current_indices(b, each))]).results[0]


def _margins(position: Sequence[Index], sizes: Sequence[Index]) -> list[Index]:
    """Forms that are all at least 0 just where a position is inside a box."""
    return [margin for at, size in zip(position, sizes) for margin in (at, size - at - 1)]


def _element(b: Builder, source: SSAValue, position: Sequence[Index]) -> SSAValue:
    if isinstance(source.type, VectorType):
        indices = [b.index(at) for at in position]
        return b.insert(vector.ExtractOp(source, indices, element_of(source.type))).results[0]
    return shaped.load(b, source, position)


def _element_or(
    b: Builder, source: SSAValue, position: Sequence[Index], other: SSAValue, margins: Sequence[Index] = ()
) -> SSAValue:
    """The element at a position, or `other` if the position is outside or a further margin is negative."""
    inside = b.all_nonnegative([*_margins(position, b.facts.shape(source)), *margins])
    return b.branch(inside, lambda: [_element(b, source, position)], lambda: [other])[0]


def _mapped(b: Builder, op: linalg_ext.MappedOp, point: Sequence[Index]) -> tuple[list[Index], SSAValue]:
    block = op.body.block
    *indices, last = inline(b, block, dict(zip(block.args, map(b.index, point))))
    return [b.facts.of(index) for index in indices], last


def _map_load(b: Builder, op: linalg_ext.MapLoadOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    source, output = operands

    def value_at(point: list[Index]) -> SSAValue:
        return _element_or(b, source, *_mapped(b, op, point))

    return [_tabulate(b, b.facts.shape(output), element_of(source.type), value_at)]


def _map_store(b: Builder, op: linalg_ext.MapStoreOp) -> list[SSAValue]:
    """It stores straight to a memref, since other workgroups may be storing to the rest of it."""
    source, output = op.operands

    def visit(point: list[Index], carried: list[SSAValue]) -> list[SSAValue]:
        position, is_live = _mapped(b, op, point)

        def store() -> list[SSAValue]:
            updated = shaped.store(b, _element(b, source, point), carried[0] if carried else output, position)
            return [updated] if carried else []

        return b.branch(is_live, store, lambda: carried)

    return b.loops(b.facts.shape(source), [output] if op.results else [], visit)


def _im2col(b: Builder, op: linalg_ext.Im2colOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    image, sizes = operands[0], b.facts.shape(operands[1])
    batch, spatial, channels = map(op.entries, ("batch_pos", "m_pos", "k_pos"))

    def forms(entries: Sequence[int | SSAValue]) -> list[Index]:
        return [Index(entry) if isinstance(entry, int) else b.facts.of(entry) for entry in entries]

    def position_of(point: list[Index]) -> list[Index]:
        coordinates: list[Index] = []
        for axis, offset in enumerate(forms(op.entries("offsets"))):
            index = point[op.entries("output_perm").index(axis)] + offset
            coordinates += delinearize(index, forms(op.entries("output_sizes")[axis]))
        places, permuted = coordinates[len(batch) :], coordinates[len(batch) + len(spatial) :]
        window_axes = sorted(spatial + channels)
        within = {window_axes[number]: tap for number, tap in zip(op.entries("input_k_perm"), permuted)}

        position = dict(zip(batch, coordinates))
        position.update(zip(channels, (within[axis] for axis in sorted(channels))))
        steps = zip(places, op.entries("strides"), sorted(spatial), op.entries("dilations"))
        for axis, (place, stride, window_axis, dilation) in zip(spatial, steps):
            position[axis] = place * stride + within[window_axis] * dilation
        before = forms(op.entries("input_pad_low") or [0] * len(position))
        return [position[axis] - amount for axis, amount in enumerate(before)]

    def value_at(point: list[Index]) -> SSAValue:
        if op.pad_value is None:
            return shaped.load(b, image, position_of(point))
        low, high = forms(op.entries("output_pad_low")), forms(op.entries("output_pad_high"))
        margins = [at - amount for at, amount in zip(point, low)]
        margins += [size - amount - at - 1 for at, size, amount in zip(point, sizes, high)]
        return _element_or(b, image, position_of(point), op.pad_value, margins)

    return [_tabulate(b, sizes, element_of(image.type), value_at)]


def _as_float(b: Builder, index: Index, element: Attribute) -> SSAValue:
    return b.cast(arith.SIToFPOp, b.cast(arith.IndexCastOp, b.index(index), i64), element)


def _twiddle_factors(b: Builder, half: Index, element: Attribute) -> list[SSAValue]:
    def value_at(function: type[Operation], point: list[Index]) -> SSAValue:
        share = b.binary(arith.DivfOp, _as_float(b, point[0], element), _as_float(b, half, element))
        return b.unary(function, b.binary(arith.MulfOp, share, b.constant(-pi, element)))

    return [_tabulate(b, [half], element, partial(value_at, part)) for part in (math.CosOp, math.SinOp)]


def _fft(b: Builder, op: linalg_ext.FftOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    """Each row is seen as runs x 2 x half. One generic reads both halves, and gives either."""
    stage, *factors, real, imaginary = operands
    (*rows, length), element, level = b.facts.shape(real), element_of(real.type), b.facts.of(stage)
    if not level.terms and not 0 < level.offset < max(length.high, 1).bit_length():
        raise CompileError(op, f"the rows have no stage {level.offset}")
    half = b.facts.of(b.binary(arith.ShLIOp, b.constant(1), b.index(level - 1)))
    runs, _ = delinearize(length, [length, half * 2])
    sizes, rank = [*rows, runs, Index(2), half], len(rows) + 3
    groups = [*([axis] for axis in range(len(rows))), range(len(rows), rank)]

    each, within = AffineMap.identity(rank), projection(rank, [rank - 1])
    factors = [shaped.extract_slice(b, factor, Slice.whole([half])) for factor in factors]
    inputs = [(factor, within) for factor in factors or _twiddle_factors(b, half, element)]
    for part in real, imaginary:
        halves = shaped.expand_shape(b, part, groups, sizes)
        for side in 0, 1:
            indices = (*each.results[:-2], AffineExpr.constant(side), each.results[-1])
            inputs.append((halves, AffineMap(rank, 0, indices)))

    def butterfly(elements: list[SSAValue]) -> list[SSAValue]:
        cos, sin, first_re, second_re, first_im, second_im, *_ = elements
        times = partial(b.binary, arith.MulfOp)
        turned_re = b.binary(arith.SubfOp, times(cos, second_re), times(sin, second_im))
        turned_im = b.binary(arith.AddfOp, times(cos, second_im), times(sin, second_re))
        is_first = b.cmpi("eq", shaped.loop_index(b, rank - 2), b.constant(0))
        return [
            b.select(is_first, b.binary(arith.AddfOp, first, turned), b.binary(arith.SubfOp, first, turned))
            for first, turned in ((first_re, turned_re), (first_im, turned_im))
        ]

    outputs = [(shaped.empty(b, sizes, element), each) for _ in range(2)]
    return [
        shaped.collapse_shape(b, part, groups)
        for part in shaped.generic(b, inputs, outputs, butterfly).results
    ]


def _topk_v2(b: Builder, op: linalg_ext.TopkV2Op, operands: Sequence[SSAValue]) -> list[SSAValue]:
    """A topk, and then a sort, since what the outputs held at first may be out of order."""
    inputs, outputs = list(operands[: len(op.inputs)]), list(operands[len(op.inputs) :])
    if len(outputs) == 1:
        outputs.append(shaped.fill(b, b.constant(0, i32), shaped.empty_like(b, outputs[0], i32)))
    index_type = element_of(outputs[1].type)
    if len(inputs) == 1 and index_type != i32:

        def number(point: list[Index]) -> SSAValue:
            index = b.index(point[op.dimension])
            return index if index_type == INDEX else b.cast(arith.IndexCastOp, index, index_type)

        inputs.append(_tabulate(b, b.facts.shape(inputs[0]), index_type, number))

    types = [output.type for output in outputs]
    best = b.create(
        linalg_ext.TopkOp, [*inputs, *outputs], types, [op.body.clone()], dimension=op.dim
    ).results
    best, types = best[: len(op.outputs)], types[: len(op.outputs)]
    if op.is_sorted is None:
        return list(best)
    order = op.body.clone()
    for _ in range(2 * (len(best) - 1)):
        order.block.insert_arg(index_type, len(order.block.args))
    counts = shaped.segments(len(best), len(best))
    blanks = [shaped.cast(b, shaped.empty_like(b, column), column.type) for column in best]
    sort = b.create(
        linalg_ext.SortOp, [*best, *blanks], types, [order], dimension=op.dim, operandSegmentSizes=counts
    )
    return list(sort.results)


def _custom_op(b: Builder, op: linalg_ext.CustomOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    block = op.body.block
    mapping = {tile: shaped.cast(b, operand, tile.type) for tile, operand in zip(block.args, operands)}
    origin = {inner.result: b.constant(0) for inner in block.ops if isinstance(inner, linalg_ext.IndexOp)}
    return inline(b, block, {**mapping, **origin})


def _multiply_add(b: Builder, elements: list[SSAValue]) -> list[SSAValue]:
    left, right, total = elements
    multiply, add = (arith.MuliOp, arith.AddiOp) if is_integer(total.type) else (arith.MulfOp, arith.AddfOp)
    return [b.binary(add, total, b.binary(multiply, left, right))]


def _require_shape(b: Builder, op: Operation, operand: SSAValue, wanted: Sequence[Index]) -> None:
    assert_equal_sizes(b, op, zip(b.facts.shape(operand), wanted))


def _group_matmul(b: Builder, op: linalg_ext.GroupMatmulOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    """A loop over the experts, with a matmul of each one's rows."""
    rows, weights, ends, base, output = operands
    (experts, depth, width), count = b.facts.shape(weights), b.facts.shape(rows)[0]
    element, zero = element_of(rows.type), Index()
    for operand, wanted in (ends, [experts]), (rows, [count, depth]), (output, [count, width]):
        _require_shape(b, op, operand, wanted)
    rows_map, weights_map, output_map = signature_maps(linalg.MatmulOp.SIGNATURE)

    def local(row: SSAValue) -> Index:
        return minimum(maximum(b.facts.of(row) - b.facts.of(base), 0), count)

    def step(expert: Index, carried: list[SSAValue]) -> list[SSAValue]:
        whole, start = carried
        end = shaped.load(b, ends, [expert])
        first = local(start)
        size = maximum(local(end) - first, 0)
        matrix = shaped.extract_slice(b, weights, Slice.dense([expert, zero, zero], [Index(1), depth, width]))
        inputs = [
            (shaped.extract_slice(b, rows, Slice.dense([first, zero], [size, depth])), rows_map),
            (shaped.collapse_shape(b, matrix, [[0, 1], [2]]), weights_map),
        ]
        zeros = shaped.fill(b, b.constant(0, element), shaped.empty(b, [size, width], element))
        iterators = ["parallel", "parallel", "reduction"]
        [product] = shaped.generic(
            b, inputs, [(zeros, output_map)], partial(_multiply_add, b), iterators
        ).results
        return [shaped.insert_slice(b, product, whole, Slice.dense([first, zero], [size, width])), end]

    return b.loop(0, experts, 1, [output, b.constant(0, element_of(ends.type))], step)[:1]


def _group_mmt4d(b: Builder, op: linalg_ext.GroupMmt4dOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    """A loop over the tiles of rows and the experts. An expert with rows in a tile multiplies all of it."""
    rows, weights, ends, base, stride, output = operands
    row_tiles, depth_tiles, height, depth = b.facts.shape(rows)
    experts, column_tiles, _, width, _ = b.facts.shape(weights)
    element, zero, one, axes = element_of(rows.type), Index(), Index(1), op.output_axes
    rows_map, weights_map = projection(6, [0, 4, 2, 5]), projection(6, [1, 4, 3, 5])
    sizes, same = [(one, column_tiles, height, width)[axis] for axis in axes], AffineMap.identity(4)
    _require_shape(b, op, ends, [experts])
    _require_shape(b, op, weights, [experts, column_tiles, depth_tiles, width, depth])
    _require_shape(b, op, output, [(row_tiles, column_tiles, height, width)[axis] for axis in axes])

    def step(point: list[Index], carried: list[SSAValue]) -> list[SSAValue]:
        (tile, expert), [whole] = point, carried
        first = b.facts.of(base) + b.facts.of(b.binary(arith.MuliOp, b.index(tile), stride))
        previous = shaped.load(b, ends, [maximum(expert - 1, 0)])
        is_first = b.cmpi("eq", b.index(expert), b.index(0))
        start = b.facts.of(_as_index(b, b.select(is_first, b.constant(0, previous.type), previous))) - first
        end = b.facts.of(_as_index(b, shaped.load(b, ends, [expert]))) - first

        def merged(elements: list[SSAValue]) -> list[SSAValue]:
            row = current_indices(b, same)[axes.index(2)]
            is_inside = b.cmpi("sge", b.index(minimum(row - start, end - row - 1)), b.index(0))
            return [b.select(is_inside, *elements)]

        def update(_: Index, carried: list[SSAValue]) -> list[SSAValue]:
            left = Slice.dense([tile, zero, zero, zero], [one, depth_tiles, height, depth])
            right = Slice.dense([expert, *[zero] * 4], [one, column_tiles, depth_tiles, width, depth])
            matrix = shaped.collapse_shape(
                b, shaped.extract_slice(b, weights, right), [[0, 1], [2], [3], [4]]
            )
            inputs = [(shaped.extract_slice(b, rows, left), rows_map), (matrix, weights_map)]
            zeros = shaped.fill(b, b.constant(0, element), shaped.empty(b, sizes, element))
            iterators = ["parallel"] * 4 + ["reduction"] * 2
            outputs = [(zeros, projection(6, axes))]
            [product] = shaped.generic(b, inputs, outputs, partial(_multiply_add, b), iterators).results
            box = Slice.dense([tile if axis == 0 else zero for axis in axes], sizes)
            old = shaped.extract_slice(b, carried[0], box)
            [new] = shaped.generic(b, [(product, same)], [(old, same)], merged).results
            return [shaped.insert_slice(b, new, carried[0], box)]

        shared_rows = minimum(end, height) - maximum(start, 0)
        return b.loop(0, minimum(shared_rows, 1), 1, [whole], update)

    return b.loops([row_tiles, experts], [output], step)


def _as_index(b: Builder, number: SSAValue) -> SSAValue:
    return number if number.type == INDEX else b.cast(arith.IndexCastOp, number, INDEX)


_RULES: dict[type[Operation], Callable[[Builder, Any, Sequence[SSAValue]], list[SSAValue]]] = {
    linalg_ext.CustomOp: _custom_op,
    linalg_ext.DequantizeAffineOp: dequantize,
    linalg_ext.ExpReductionOp: exp_reduction,
    linalg_ext.FftOp: _fft,
    linalg_ext.GroupMatmulOp: _group_matmul,
    linalg_ext.GroupMmt4dOp: _group_mmt4d,
    linalg_ext.Im2colOp: _im2col,
    linalg_ext.MapLoadOp: _map_load,
    linalg_ext.OnlineAttentionOp: online_attention,
    linalg_ext.QuantizeAffineOp: quantize,
    linalg_ext.TopkV2Op: _topk_v2,
}


def decompose_composites(root: Operation) -> None:
    for op in find(root, linalg_ext.LinalgExtOp, reverse=True):
        if isinstance(op, linalg_ext.MapStoreOp):
            replace(op, _map_store(Builder(op), op))
        elif rule := _RULES.get(type(op)):
            b = Builder(op)
            replace(op, shaped.through_tensors(b, op, op.outputs, partial(rule, b, op)))
