"""The LinalgExt ops besides Winograd. Rows run side by side, as arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from iree_lite.interpreter.access import read, write
from iree_lite.interpreter.attributes import held, integers
from iree_lite.interpreter.control import results
from iree_lite.interpreter.machine import Machine, Step, direct, is_lanewise, staged
from iree_lite.interpreter.numbers import rounded, signed, wrapper
from iree_lite.interpreter.values import Array, computed, dtype_of, require_shape, selected


@staged("iree_linalg_ext.index", lanewise=True)
def _index(machine: Machine, op: Operation) -> Step:
    loop = held(op, "dim").value.data
    return lambda: Array(machine.point[loop])


def _spread(value: Array, shape: Sequence[int]) -> Array:
    return value.moved(lambda array: np.broadcast_to(array, shape))


def _body(machine: Machine, op: Operation) -> Callable[..., Array]:
    """The op's region as a function of arrays of one shape. `point` is what its index ops give."""
    region = op.regions[0]
    body, at_once = machine.body(region), is_lanewise(region)
    dtype = dtype_of(list(region.block.ops)[-1].operands[0].type)

    def run(*arguments: Array, point: Sequence[Any] = ()) -> Array:
        shape, outer = np.shape(arguments[0].data), machine.point
        result = Array(np.zeros(shape, dtype))
        for at in ([...] if at_once else np.ndindex(shape)) if all(shape) else ():
            machine.point = [np.broadcast_to(index, shape)[at] for index in point]
            result.assign(at, body(*(x.moved(lambda array, at=at: array[at]) for x in arguments))[0])
        machine.point = outer
        return result

    return run


def stored(op: Operation, outputs: Sequence[Array], values: Sequence[Array]) -> Any:
    """The results of an op that leaves these values in its outputs."""
    outputs = [output.writable() for output in outputs]
    for output, value in zip(outputs, values):
        require_shape(output.data.shape, value.data.shape)
        output.assign(..., value)
    return results(op, outputs)


# Attention


@direct("iree_linalg_ext.attention", "iree_linalg_ext.online_attention")
def _attention(machine: Machine, op: Operation, *operands: Array) -> Any:
    """In f64, on arrays with one axis for each loop."""
    is_online = "online" in op.name
    first_output = len(operands) - (3 if is_online else 1)
    use_exp2 = getattr(held(op, "decomposition_config"), "data", {}).get("use_exp2")
    unit = np.log2(np.e) if is_online and (use_exp2 is None or use_exp2.value.data) else 1.0
    maps = [[index.position for index in each.data.results] for each in held(op, "indexing_maps")]
    sizes: dict[int, int] = {}
    for operand, loops in zip(operands, maps):
        shape = np.shape(operand.data)
        require_shape(shape, [sizes.setdefault(loop, size) for loop, size in zip(loops, shape)])

    def aligned(array: Any, loops: Sequence[int]) -> Any:
        return np.transpose(array, np.argsort(loops)).reshape(
            [sizes[n] if n in loops else 1 for n in sorted(sizes)]
        )

    def product(first: Any, firsts: list[int], second: Any, seconds: list[int], kept: list[int]) -> Any:
        def plain(array: Any, loops: list[int]) -> Any:
            return array.astype(np.float64).reshape([sizes[loop] for loop in sorted(loops)])

        terms = plain(first, firsts), sorted(firsts), plain(second, seconds), sorted(seconds)
        return aligned(np.einsum(*terms, kept, optimize=True), kept)

    given = [x.moved(lambda array, loops=loops: aligned(array, loops)) for x, loops in zip(operands, maps)]
    (query, key, value, scale, *masks), result_loops = given[:first_output], maps[first_output]
    keys = tuple(loop for loop in maps[2] if loop not in result_loops)
    scored = sorted({*maps[0], *maps[1]} & {*keys, *result_loops})
    scores = product(query.data, maps[0], key.data, maps[1], scored) * scale.data.astype(np.float64) * unit
    scored = sorted({*scored, *(maps[4] if masks else ())})
    scores = np.broadcast_to(scores, [sizes[n] if n in scored else 1 for n in sorted(sizes)])
    block, causes = op.regions[0].block, [query, key, value, scale, *masks]
    if [list(inner.operands) for inner in block.ops] != [list(block.args)]:
        argument = Array(rounded(scores, dtype_of(block.args[0].type)))
        causes.append(_body(machine, op)(argument, point=np.indices(scores.shape, sparse=True)))
        scores = causes[-1].data.astype(np.float64)
    for mask in masks:
        is_integer = mask.data.dtype.kind in "biu"
        scores = scores + (
            np.where(mask.data & 1, 0, -np.inf) if is_integer else mask.data.astype(np.float64) * unit
        )

    # Ordinary attention starts from nothing.
    olds = given[first_output:] if is_online else [Array(np.float64(x)) for x in (0, -np.inf, 0)]
    old_total, old_peak, old_sum = (x.data.astype(np.float64) for x in olds)
    peak = np.maximum(scores.max(keys, initial=-np.inf, keepdims=True), old_peak)
    peak = rounded(peak, olds[1].data.dtype).astype(np.float64)
    weights, factor = np.exp((scores - peak) / unit), np.exp((old_peak - peak) / unit)
    total = product(weights, scored, value.data, maps[2], sorted(result_loops)) + old_total * factor
    weight = weights.sum(keys, keepdims=True) + old_sum * factor
    outputs = [total, peak, weight] if is_online else [total / weight]
    causes += olds

    def finished(data: Any, output: Array, loops: list[int]) -> Array:
        others = tuple(loop for loop in sorted(sizes) if loop not in loops)
        poisons = [x.poison.max(others, initial=0, keepdims=True) for x in causes if x.poison is not None]
        result = computed(rounded(data, output.data.dtype), [Array(0, poison) for poison in poisons])
        return result.moved(lambda array: array.transpose([*loops, *others]).reshape(output.data.shape))

    values = map(finished, outputs, operands[first_output:], maps[first_output:])
    return stored(op, operands[first_output:], list(values))


# Gather and scatter


def _picks(
    machine: Machine, op: Operation, table: Array, slices: Array, indices: Array, *masks: Array
) -> Any:
    """For each element of the slices: its coordinates in the table, and whether it moves."""
    axes, shape = integers(held(op, "dimension_map")), slices.data.shape
    inner = table.data.shape[len(axes) :]
    batch = shape[: len(shape) - len(inner)]
    require_shape(shape, [*batch, *inner])
    if indices.data.ndim == len(batch):
        indices = indices.moved(lambda array: array[..., None])
    require_shape(indices.data.shape, [*batch, len(axes)])
    live = np.ones(batch, bool)
    for mask in masks:
        require_shape(mask.data.shape, batch)
        live = (machine.defined(mask) & 1).astype(bool)
    numbers, column = signed(machine.defined(indices, live[..., None])), [*batch, *[1] * len(inner)]
    coordinates = [numbers[..., axes.index(axis)].reshape(column) for axis in range(len(axes))]
    coordinates += np.indices(shape, sparse=True)[len(batch) :]
    return [np.broadcast_to(at, shape) for at in coordinates], np.broadcast_to(live.reshape(column), shape)


@direct("iree_linalg_ext.gather")
def _gather(machine: Machine, op: Operation, table: Array, *others: Array) -> Any:
    coordinates, live = _picks(machine, op, table, others[-1], *others[:-1])
    return stored(op, others[-1:], [selected(Array(live), read(table, coordinates, live), others[-1])])


@direct("iree_linalg_ext.scatter")
def _scatter(machine: Machine, op: Operation, updates: Array, *others: Array) -> Any:
    table, combine = others[-1].writable(), _body(machine, op)
    coordinates, live = _picks(machine, op, table, updates, *others[:-1])
    depth = len(integers(held(op, "dimension_map")))
    for at in np.ndindex(live.shape[: live.ndim - table.data.ndim + depth]):
        if np.any(live[at]):
            where = [axis[at] for axis in coordinates]
            write(table, where, combine(updates.moved(lambda array, at=at: array[at]), read(table, where)))
    return results(op, [table])


# Along rows


def _rows(op: Operation, values: Sequence[Array]) -> list[Array]:
    """Copies with the op's axis first."""
    axis = held(op, "dimension").value.data
    return [value.moved(lambda array: np.moveaxis(array, axis, 0)).snapshot() for value in values]


def _from_rows(op: Operation, values: Sequence[Array]) -> list[Array]:
    axis = held(op, "dimension").value.data
    return [value.moved(lambda array: np.moveaxis(array, 0, axis)) for value in values]


def _at(value: Array, key: Any) -> Array:
    return value.moved(lambda array: np.array(array[key]))


@direct("iree_linalg_ext.scan")
def _scan(machine: Machine, op: Operation, source: Array, output: Array, accumulator: Array) -> Any:
    (terms, totals), combine = _rows(op, [source, source]), _body(machine, op)
    require_shape(accumulator.data.shape, terms.data.shape[1:])
    lag, last = 0 if held(op, "inclusive").value.data else 1, accumulator.snapshot()
    if lag:
        totals.assign(slice(1), last)
    for k in range(1, len(terms.data)):
        totals.assign(k, last := combine(_at(totals, k - 1), _at(terms, k - lag)))
    return stored(op, [output, accumulator], [*_from_rows(op, [totals]), last])


@direct("iree_linalg_ext.sort")
def _sort(machine: Machine, op: Operation, *operands: Array) -> Any:
    count = len(operands) // 2
    for operand in operands:
        require_shape(operand.data.shape, operands[0].data.shape)
    return stored(op, operands[count:], _from_rows(op, _sorted(machine, op, _rows(op, operands[:count]))))


def _sorted(machine: Machine, op: Operation, columns: list[Array]) -> list[Array]:
    """Merges runs of 1, 2, 4 and so on. The later run's element goes first only if the body insists on it."""
    compare, keys = _body(machine, op), len(op.regions[0].block.args) // 2
    size, *others = columns[0].data.shape

    def taken(column: Array, at: Any) -> Array:
        return column.moved(lambda array: np.take_along_axis(array, np.minimum(at, size - 1), 0))

    def holds(first: Any, second: Any) -> Any:
        return machine.defined(
            compare(*(taken(column, at) for column in columns[:keys] for at in (first, second)))
        )

    for width in (1 << level for level in range(max(size - 1, 0).bit_length())):
        starts = np.arange(0, size, 2 * width).reshape(-1, *[1] * len(others)) + np.zeros(others, np.int64)
        middles, ends = np.minimum(starts + width, size), np.minimum(starts + 2 * width, size)
        left, right, order = starts, middles, []
        for _ in range(min(2 * width, size)):
            from_right = (left >= middles) | (right < ends) & holds(right, left) & ~holds(left, right)
            order.append(np.where(from_right, right, left))
            left, right = left + ~from_right, right + from_right
        picks = np.stack(order, 1).reshape(len(starts) * len(order), *others)[:size]
        columns = [taken(column, picks) for column in columns]
    return columns


@direct("iree_linalg_ext.topk", "iree_linalg_ext.topk_v2")
def _topk(machine: Machine, op: Operation, *operands: Array) -> Any:
    """As a pipeline: in each step a new value enters at place 0, and those under way move on by one place."""
    rows, compare = _rows(op, operands), _body(machine, op)
    outputs = operands[max(len(operands) - 2, 1) :]
    if len(outputs) == 1:
        rows.append(Array(np.zeros(rows[1].data.shape, np.int32)))
    values, *given, best, places = rows
    (size, *others), count = values.data.shape, len(best.data)
    positions = np.arange(size).astype(places.data.dtype).reshape(-1, *[1] * len(others))
    indices = given[0] if given else _spread(Array(positions), values.data.shape).snapshot()
    require_shape(indices.data.shape, values.data.shape)
    for output in (best, places):
        require_shape(output.data.shape, [count, *others])
    for step in range(size + count - 1 if size and count else 0):
        slots = np.arange(max(step - size + 1, 0), min(step + 1, count))
        new, number, old, place = (
            _at(values, step - slots),
            _at(indices, step - slots),
            _at(best, slots),
            _at(places, slots),
        )
        wins, loses = compare(new, old), compare(old, new)
        is_earlier = computed(
            (wins.data == loses.data) & (number.data < place.data), (wins, loses, number, place)
        )
        goes_first = selected(wins, wins, is_earlier)
        best.assign(slots, selected(wins, new, old))
        values.assign(step - slots, selected(wins, old, new))
        places.assign(slots, selected(goes_first, number, place))
        indices.assign(step - slots, selected(goes_first, place, number))
    columns = [best, places] if held(op, "is_sorted") is None else _sorted(machine, op, [best, places])
    return stored(op, outputs, _from_rows(op, columns))


@direct("iree_linalg_ext.arg_compare")
def _arg_compare(machine: Machine, op: Operation, *operands: Array) -> Any:
    count, compare = 1 + integers(held(op, "operandSegmentSizes"))[1], _body(machine, op)
    (values, *given), (best, place, *base) = _rows(op, operands[:count]), operands[count:]
    for operand, shape in (
        *((x, values.data.shape) for x in given),
        *((x, values.data.shape[1:]) for x in (best, place)),
    ):
        require_shape(operand.data.shape, shape)
    positions = np.arange(len(values.data)) + sum(machine.integers(base))
    indices = given[0] if given else Array(wrapper(op.operands[count + 1].type)(positions))
    for k in range(len(values.data)):
        wins = compare(_at(values, k), best)
        best, place = selected(wins, _at(values, k), best), selected(wins, _at(indices, k), place)
    return stored(op, operands[count : count + 2], [best, place])
