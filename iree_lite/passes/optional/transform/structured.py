"""The ops of a script that rewrite one linalg op in place: generalize, interchange, pad, split_reduction."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.traits import is_side_effect_free

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index
from iree_lite.analysis.lanewise import is_speculatable
from iree_lite.analysis.values import MAX_SIZE, Facts, Slice, constant_of, element_of, is_tensor
from iree_lite.dialects.upstream import arith, bufferization, linalg, tensor
from iree_lite.passes.optional.split_reduction import join_partials, partial_results, why_not_splittable
from iree_lite.passes.optional.transform.step import DoesNotApply, Payload, Step, described, expect
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import replace
from iree_lite.rewrite.generics import accesses, generalize_named, why_operands_pinned, why_pinned
from iree_lite.rewrite.splitting import compound_dims
from iree_lite.support.diagnostics import warning

_COPY_BACK = ("bufferization.materialize_in_destination", "linalg.copy", "none")


def _structured(op: Operation) -> linalg.StructuredOp:
    return expect(op, linalg.StructuredOp, "a structured linalg op")


def generalize(step: Step) -> list[Payload]:
    return step.for_each(lambda op: [[generalize_named(_structured(op))]])


def _permuted(op: linalg.GenericOp, order: Sequence[int]) -> linalg.GenericOp:
    """Replace an op by one whose loop n is its loop `order[n]`."""
    new_loops = [AffineDimExpr(order.index(dim)) for dim in range(len(order))]
    maps = [indexing.replace_dims_and_symbols(new_loops, [], len(order), 0) for indexing in op.maps]
    body = op.body.clone()
    for index in [inner for inner in body.walk() if isinstance(inner, linalg.IndexOp)]:
        if _owner_of(index) is None:
            renumbered = Builder(index).insert(linalg.IndexOp(order.index(index.dimension)))
            index.result.replace_all_uses_with(renumbered.result)
            index.detach()
    iterators = [op.iterators[dim] for dim in order]
    new = Builder(op).insert(linalg.GenericOp(op.inputs, op.outputs, body, maps, iterators, op.attributes))
    replace(op, new.results)
    return new


def _owner_of(index: Operation) -> Operation | None:
    """The structured op around a linalg.index."""
    parent = index.parent_op()
    return parent if parent is None or isinstance(parent, linalg.StructuredOp) else _owner_of(parent)


def interchange(step: Step) -> list[Payload]:
    order = step.setting("iterator_interchange", [])

    def rule(target: Operation) -> list[Payload]:
        op = expect(target, linalg.GenericOp, "a linalg.generic; generalize it first")
        if not order:
            return [[op]]
        if sorted(order) != list(range(len(op.iterators))):
            raise DoesNotApply(f"{order} is not a permutation of its {len(op.iterators)} loops", op)
        if reason := why_pinned(op):
            raise DoesNotApply(reason, op)
        sizes, parallel = structured.domain(op, Facts()), structured.independent_loops(op)
        reduction = [dim for dim in order if dim not in (parallel or ()) and sizes[dim].high > 1]
        may_reorder = parallel is not None and structured.may_reorder(op, step.options.strict_fp)
        if reduction != sorted(reduction) and not may_reorder:
            raise DoesNotApply("this would reorder a reduction whose order matters", op)
        return [[_permuted(op, order)]]

    return step.for_each(rule)


def _padded_sizes(step: Step, op: linalg.StructuredOp, sizes: Sequence[Index]) -> dict[int, Index]:
    """The new size of each loop that is padded: its static bound, rounded up to its multiple."""
    multiples = step.setting("static_pad_to_multiple_of", [])
    dims = step.setting("padding_dimensions", [])
    if (multiples and len(multiples) != len(dims)) or min(multiples, default=1) < 1:
        raise DoesNotApply("pad_to_multiple_of needs a positive number for each of padding_dimensions")
    padded: dict[int, Index] = {}
    for dim, multiple in zip(dims, multiples or [1] * len(dims)):
        if not 0 <= dim < len(sizes):
            raise DoesNotApply(f"it has no loop {dim}", op)
        is_bounded = sizes[dim].high < MAX_SIZE // 2**16
        if not is_bounded and not multiples:
            raise DoesNotApply(f"its loop {dim} has no static bound to pad to", op)
        padded[dim] = (Index(sizes[dim].high) if is_bounded else sizes[dim]).ceildiv(multiple) * multiple
        if padded[dim] != sizes[dim] and dim in compound_dims(op):
            raise DoesNotApply(f"its loop {dim} is part of an index such as i + k", op)
    return padded


def _padding_values(step: Step, op: linalg.StructuredOp) -> list[Attribute | None]:
    """The constant for each operand, or None for zero."""
    values = step.setting("padding_values", [])
    if values and len(values) != len(op.operands):
        raise DoesNotApply(
            f"it has {len(op.operands)} operands, but {len(values)} padding_values are given", op
        )
    for value, operand in zip(values, op.operands):
        if not isinstance(value, IntegerAttr | FloatAttr) or value.type != element_of(operand.type):
            raise DoesNotApply(
                f"the padding value {value} is not a number of type {element_of(operand.type)}"
            )
    if not all(isinstance(element_of(type), IntegerType | IndexType | AnyFloat) for type in op.operand_types):
        raise DoesNotApply("only integers and floats are padded", op)
    return values or [None] * len(op.operands)


def _pad_high(
    b: Builder, source: SSAValue, sizes: Sequence[Index], border: SSAValue, nofold: bool
) -> Operation:
    high = [size - old for size, old in zip(sizes, b.facts.shape(source))]
    operands, properties = shaped.index_lists(b, [source], low=[Index()] * len(sizes), high=high)
    with b.inside(block := Block(arg_types=[INDEX] * len(sizes))):
        b.create(tensor.YieldOp, [border])
    type = TensorType(element_of(source.type), shaped.static_sizes(sizes))
    properties |= {"nofold": UnitAttr()} if nofold else {}
    return b.create(tensor.PadOp, operands, [type], [Region(block)], **properties)


def _is_neutral(op: linalg.StructuredOp, borders: Sequence[SSAValue], dim: int) -> bool:
    """Whether trips of a reduction loop that read only padding are known to leave the result as it is."""
    arguments = op.body.block.args[: len(op.inputs)]
    padding: dict[SSAValue, int | float | None] = {
        argument: constant_of(border)
        for argument, border, indexing in zip(arguments, borders, op.maps)
        if dim in indexing.used_dims()
    }
    if structured.factors(op):
        return [padding.get(argument) for argument in arguments] == [0, 0]
    found = structured.combiners(op)
    return found is not None and all(
        any(padding.get(operand) == combiner.identity for operand in combiner.op.operands)
        for combiner in found
    )


def _copy_back(b: Builder, kind: str, value: SSAValue, output: SSAValue) -> Operation:
    value = shaped.cast(b, value, output.type)
    if kind == "linalg.copy":
        return b.insert(linalg.CopyOp([value], [output]))
    return b.create(bufferization.MaterializeInDestinationOp, [value, output], [output.type])


def pad(step: Step) -> list[Payload]:
    """The script chooses the padding. Where that may change the result, it is told so."""
    copy_back, nofold = step.setting("copy_back_op", _COPY_BACK[0]), step.setting("nofold_flags", [])
    if copy_back not in _COPY_BACK:
        raise DoesNotApply(f"copy_back_op must be one of {', '.join(_COPY_BACK)}")

    def rule(target: Operation) -> list[Payload]:
        op = _structured(target)
        parallel = structured.independent_loops(op)
        if not structured.on_tensors(op) or parallel is None or not is_side_effect_free(op):
            raise DoesNotApply("it must work on tensors, with outputs that plain loops index", op)
        if reason := why_operands_pinned(op):
            raise DoesNotApply(reason, op)
        b = Builder(op)
        sizes = structured.domain(op, b.facts)
        padded, values = _padded_sizes(step, op, sizes), _padding_values(step, op)
        borders = [
            b.constant(0, element_of(operand.type))
            if value is None
            else b.create(arith.ConstantOp, [], [element_of(operand.type)], value=value).results[0]
            for value, operand in zip(values, op.operands)
        ]
        grown = [dim for dim in padded if padded[dim] != sizes[dim]]
        if any(dim not in parallel and not _is_neutral(op, borders, dim) for dim in grown):
            warning(step.op, f"the padding joins the reduction of {described(op)}, and may change its result")
        elif grown and not is_speculatable(op.body.block):
            warning(step.op, f"the body of {described(op)} also runs on the padding, where it may fault")

        operands, pads = list(op.operands), []
        for number, (operand, indexing) in enumerate(accesses(op)):
            shape = b.facts.shape(operand)
            dims = map(structured.plain_dim, indexing.results)
            new_shape = [size if dim is None else padded.get(dim, size) for dim, size in zip(dims, shape)]
            is_kept = any(nofold[number : number + 1])
            if is_tensor(operand) and (is_kept or tuple(new_shape) != shape):
                pads.append(
                    _pad_high(b, shaped.fitted(b, operand, shape), new_shape, borders[number], is_kept)
                )
                operands[number] = pads[-1].results[0]
        types = [operand.type for operand in operands[len(op.inputs) :]]
        new = b.create(type(op), operands, types, [op.body.clone()], **op.properties)
        new.attributes.update(op.attributes)

        results = [
            shaped.extract_slice(b, result, Slice.whole(b.facts.shape(output)))
            for result, output in zip(new.results, op.outputs)
        ]
        copies = []
        if copy_back != "none":
            copies = [_copy_back(b, copy_back, *pair) for pair in zip(results, op.outputs)]
            results = [copy.results[0] for copy in copies]
        replace(op, results)
        return [[new], pads, copies]

    return step.for_each(rule)


def split_reduction(step: Step) -> list[Payload]:
    factor, axis = step.setting("split_factor", 0), step.setting("insert_split_dimension", 0)
    is_inner = step.setting("inner_parallel", False)
    if factor < 2:
        raise DoesNotApply("split_factor must be at least 2")

    def rule(target: Operation) -> list[Payload]:
        op = _structured(target)
        if reason := why_not_splittable(op, step.options.strict_fp):
            raise DoesNotApply(reason, op)
        b = Builder(op)
        sizes, parallel = structured.domain(op, b.facts), structured.independent_loops(op) or ()
        reduction = [dim for dim in range(len(sizes)) if dim not in parallel]
        if len(reduction) != 1 or len(op.outputs) != 1 or reduction[0] in compound_dims(op):
            raise DoesNotApply("it needs one output, and one reduction loop with only plain indices", op)
        [dim], [init], [combiner] = reduction, op.outputs, structured.combiners(op) or []
        if sizes[dim].terms or sizes[dim].offset % factor:
            raise DoesNotApply(f"the size of its reduction is not a known multiple of {factor}", op)
        if not 0 <= axis <= min(len(b.facts.shape(init)), len(sizes)):
            raise DoesNotApply(f"its output has no place {axis} for a new axis", op)

        split = partial_results(b, op, dim, sizes[dim], factor, is_inner, axis)
        joined = join_partials(b, split.results[0], init, combiner, axis)
        replace(op, [joined])
        if not is_inner:  # MLIR gives the new parallel loop the place of the new axis.
            order = [loop for loop in range(len(sizes) + 1) if loop != dim]
            split = _permuted(split, [*order[:axis], dim, *order[axis:]])
        fill = split.outputs[0].owner
        assert isinstance(fill, linalg.FillOp)
        return [[fill.outputs[0].owner], [fill], [split], [joined.owner]]

    return step.for_each(rule)
