"""Put the operands that a schedule's `stage` names through copies that are laid out for its lanes.

    an input along the lanes    B[k, n]     =>  packed[n floordiv T, k, n mod T]    T is the lane loop's `vector` size
    any other input             pad(X)      =>  a plain copy, so that the loops check no borders
    an output                   C[n, m]     =>  C'[m, n], with a transposing copy after it

The copies are ordinary generics: tiling pulls them into the loops, and their own neighbours fuse into them.
"""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, apply_map, loop_indices, to_map
from iree_lite.analysis.schedule import Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import MAX_SIZE, element_of, is_tensor
from iree_lite.dialects.upstream import linalg
from iree_lite.passes import editing, shaped
from iree_lite.passes.base import Pass
from iree_lite.passes.builder import Builder
from iree_lite.passes.linalg.generics import Access, accesses, plain_dims
from iree_lite.support.diagnostics import missed, remark
from iree_lite.support.target import Options


def _packed(b: Builder, op: linalg.StructuredOp, number: int, schedule: Schedule, lane: int) -> Access:
    source, indexing = accesses(op)[number]
    sizes, step, element = structured.domain(op, b.facts), schedule.vector[lane], element_of(source.type)
    free = structured.independent_loops(op) or []
    used = [dim for dim in schedule.ordered(range(len(sizes))) if dim in indexing.used_dims()]
    dims = sorted(used, key=lambda dim: (dim not in free, dim == lane))
    blocks = sizes[lane].ceildiv(step)
    shape = [*(blocks if dim == lane else sizes[dim] for dim in dims), Index(step)]

    *outer, within = loop_indices(shape)
    point = [Index()] * len(sizes)
    for dim, index in zip(dims, outer):
        point[dim] = index * step + within if dim == lane else index
    whole = [
        blocks * step if structured.plain_dim(e) == lane else n
        for e, n in zip(indexing.results, b.facts.shape(source))
    ]
    padded = shaped.pad(b, source, [Index()] * len(whole), whole, lambda _: b.constant(0, element))
    read, write = to_map(apply_map(indexing, point), len(shape)), AffineMap.identity(len(shape))
    copy = shaped.generic(b, [(padded, read)], [(shaped.empty(b, shape, element), write)], lambda xs: xs[:1])

    loops = loop_indices([Index(MAX_SIZE)] * len(sizes))
    position = [*(loops[dim] // step if dim == lane else loops[dim] for dim in dims), loops[lane] % step]
    return copy.results[0], to_map(position, len(sizes))


def stage_operands(op: linalg.StructuredOp, schedule: Schedule) -> None:
    b, pairs, split, lane = Builder(op), accesses(op), len(op.inputs), schedule.lane
    orders: dict[int, list[int]] = {}
    for number in schedule.stage:
        value, indexing = pairs[number]
        loops = structured.axis_loops(op, number) if is_tensor(value) else None
        if lane is not None and loops is not None and lane in loops and number >= split:
            orders[number] = sorted(range(len(loops)), key=lambda axis: loops[axis] == lane)
            results = tuple(indexing.results[axis] for axis in orders[number])
            pairs[number] = (
                shaped.transpose(b, value, orders[number]),
                AffineMap(indexing.num_dims, 0, results),
            )
        elif (
            lane is not None
            and loops is not None
            and lane in loops
            and _is_sized_elsewhere(pairs, number, lane)
        ):
            pairs[number] = _packed(b, op, number, schedule, lane)
        elif number < split and is_tensor(value):
            blank = shaped.empty(b, b.facts.shape(value), element_of(value.type))
            pairs[number] = shaped.copy(b, value, blank).results[0], indexing
        else:
            continue
        remark(op, f"operand {number} is staged")
    operands, maps = [value for value, _ in pairs], [indexing for _, indexing in pairs]
    new = b.insert(
        linalg.GenericOp(
            operands[:split], operands[split:], op.body.clone(), maps, op.iterators, dict(op.attributes)
        )
    )
    set_schedule(new, replace(schedule, stage=()))
    results: list[SSAValue] = list(new.results)
    for number, order in orders.items():
        results[number - split] = shaped.transpose(
            b, results[number - split], [order.index(n) for n in range(len(order))]
        )
    editing.replace(op, results)


def _is_sized_elsewhere(pairs: list[Access], number: int, dim: int) -> bool:
    return any(dim in plain_dims(indexing) for other, (_, indexing) in enumerate(pairs) if other != number)


@dataclass(frozen=True)
class StageOperands(Pass):
    """Copy the operands that a lowering_config's `stage` names into layouts that suit its lanes."""

    name = "stage-operands"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in editing.find(module, linalg.StructuredOp):
            schedule = schedule_of(op, len(op.iterators))
            if schedule is None or not schedule.stage:
                continue
            if not structured.on_tensors(op) or not schedule.vector or 0 in schedule.vector:
                missed(op, "staging needs tensors, and a `vector` size for every loop")
            else:
                stage_operands(op, schedule)
