"""Turning structured ops into generics, and dropping what a generic does not need."""

import dataclasses
from collections.abc import Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.index import Index, apply_map
from iree_lite.analysis.schedule import KEY, schedule_of, set_schedule
from iree_lite.analysis.structured import plain_dim, yielded
from iree_lite.dialects.upstream import linalg
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, erase_dead, inline, replace

Access = tuple[SSAValue, AffineMap]
"""An operand and its indexing map."""


def accesses(op: linalg.StructuredOp) -> list[Access]:
    return list(zip(op.operands, op.maps))


def plain_dims(indexing: AffineMap) -> set[int]:
    """The loops that index an axis on their own, and so have its size."""
    return {dim for dim in map(plain_dim, indexing.results) if dim is not None}


def why_operands_pinned(op: linalg.StructuredOp) -> str | None:
    """Why nothing may be fused into or out of an op. A schedule is no such reason: it is carried along."""
    return "a library_call fixes its loops and operands" if "library_call" in op.properties else None


def why_pinned(op: linalg.StructuredOp) -> str | None:
    """Why a rewrite that cannot carry a schedule along has to leave an op as it is."""
    return f"a {KEY} fixes its loops" if KEY in op.attributes else why_operands_pinned(op)


def inherit_attributes(new: linalg.StructuredOp, old: linalg.StructuredOp) -> None:
    """Give an op the attributes of one with the same loops. Its schedule's operand numbers are updated."""
    new.attributes.update(old.attributes)
    schedule = schedule_of(old, len(old.iterators))
    if not schedule.stage and not schedule.widen:
        return
    new_inputs = accesses(new)[: len(new.inputs)]
    new_output_maps = new.maps[len(new.inputs) :]
    numbers: dict[int, int] = {}
    for number, (value, indexing) in enumerate(accesses(old)):
        if number < len(old.inputs) and (value, indexing) in new_inputs:
            numbers[number] = new_inputs.index((value, indexing))
        elif number >= len(old.inputs) and indexing in new_output_maps:
            numbers[number] = len(new.inputs) + new_output_maps.index(indexing)
    stage, widen = (
        tuple(numbers[n] for n in named if n in numbers) for named in (schedule.stage, schedule.widen)
    )
    set_schedule(new, dataclasses.replace(schedule, stage=stage, widen=widen))


def generalize_named(op: linalg.StructuredOp) -> linalg.GenericOp:
    if isinstance(op, linalg.GenericOp):
        return op
    maps, iterators = op.maps, op.iterators
    attributes = {
        key: value for key, value in op.attributes.items() if key != "linalg.memoized_indexing_maps"
    }
    new = linalg.GenericOp(op.inputs, op.outputs, op.body.clone(), maps, iterators, attributes)
    replace(op, Builder(op).insert(new).results)
    return new


def current_indices(b: Builder, view: AffineMap) -> list[Index]:
    """The results of a map on the loops of the generic that is being built."""
    used = view.used_dims()
    loops = [
        b.facts.of(shaped.loop_index(b, dim)) if dim in used else Index() for dim in range(view.num_dims)
    ]
    return apply_map(view, loops)


def uses_indices(op: linalg.StructuredOp) -> bool:
    return any(isinstance(inner, linalg.IndexOp) for inner in op.body.block.ops)


def inline_body(
    b: Builder, op: linalg.StructuredOp, elements: Mapping[int, SSAValue], indices: Sequence[Index]
) -> list[SSAValue]:
    """One trip of an op's body, on the elements of the operands that it reads and at the given indices."""
    block = op.body.block
    mapping: dict[SSAValue, SSAValue] = {block.args[number]: value for number, value in elements.items()}
    for inner in block.ops:
        if isinstance(inner, linalg.IndexOp):
            mapping[inner.result] = b.index(indices[inner.dimension])
    return inline(b, block, mapping)


def live_arguments(
    block: Block, carried: Mapping[SSAValue, SSAValue], roots: Sequence[SSAValue]
) -> set[SSAValue]:
    """The arguments of a loop's body on which its effects or the `roots` depend.

    `carried` says which value each accumulator takes on the next trip.
    """

    def operands(op: Operation) -> list[SSAValue]:
        return [operand for inner in op.walk() for operand in inner.operands]

    *ops, _ = block.ops
    pending = [*roots, *(value for op in ops if not is_side_effect_free(op) for value in operands(op))]
    seen: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if value in carried:
                pending.append(carried[value])
            elif isinstance(value.owner, Operation) and value.owner.parent is block:
                pending += operands(value.owner)
    return seen.intersection(block.args)


def prune(op: linalg.GenericOp) -> linalg.GenericOp:
    """The op without repeated inputs, unread inputs and results that nothing needs; itself if it has none.

    An operand that alone gives the size of a loop stays, as an input that is not read.
    """
    if why_operands_pinned(op):
        return op
    block, pairs, split = op.body.block, accesses(op), len(op.inputs)
    accumulators = block.args[split:]
    roots = [arg for arg, result in zip(accumulators, op.results) if result.first_use] or accumulators
    live = live_arguments(block, dict(zip(accumulators, yielded(op))), roots)
    outputs = [n for n in range(split, len(pairs)) if block.args[n] in live]
    inputs = {pairs[n]: None for n in range(split) if block.args[n] in live}
    sized = {dim for _, indexing in (*inputs, *(pairs[n] for n in outputs)) for dim in plain_dims(indexing)}
    for pair in pairs:
        if not plain_dims(pair[1]) <= sized:
            inputs[pair] = None
            sized |= plain_dims(pair[1])
    if len(inputs) == split and len(outputs) == len(accumulators):
        return op

    b = Builder(op)

    def body(arguments: list[SSAValue]) -> list[SSAValue]:
        by_access = dict(zip(inputs, arguments))
        mapping: dict[SSAValue, SSAValue] = {
            arg: by_access[pair] for arg, pair in zip(block.args[:split], pairs) if pair in by_access
        }
        mapping.update(zip((block.args[n] for n in outputs), arguments[len(inputs) :]))
        values = inline(b, block, mapping)
        return [values[n - split] for n in outputs]

    new = shaped.generic(b, list(inputs), [pairs[n] for n in outputs], body, op.iterators)
    erase_dead(new.body.block.ops)
    inherit_attributes(new, op)
    for number, result in zip(outputs, new.results):
        result.name_hint = op.results[number - split].name_hint
        op.results[number - split].replace_all_uses_with(result)
    erase(op)
    return new
