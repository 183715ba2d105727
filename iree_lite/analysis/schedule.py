"""An op's `lowering_config`: how its loops are tiled, ordered, unrolled and laid across lanes.

Ours is a plain dictionary, which other MLIR tools can read and a test can write by hand:

    lowering_config = {tiles = [[0, 64, 0]], order = [1, 0, 2], vector = [6, 64, 1], lane = 1, lanes = 16}

IREE's two spellings are read too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, UnitAttr, i64
from xdsl.ir import Attribute, Operation

from iree_lite.dialects import codegen
from iree_lite.support.diagnostics import CompileError

KEY = "lowering_config"
MAX_LANES = 64
STREAM = "iree_lite.stream"
"""Marks a vector write that goes past the caches."""
PREFETCH = "iree_lite.prefetch"
"""On a read or a write: the prefetch distance of the schedule that made it, unless that is the default."""


@dataclass(frozen=True)
class Schedule:
    tiles: tuple[tuple[int, ...], ...] = ()
    """A tile size for each loop, outermost level first. 0 leaves a loop whole."""
    order: tuple[int, ...] = ()
    """Loops that run outside the others, outermost first."""
    vector: tuple[int, ...] = ()
    """The trips of each loop that one step does in registers. Empty until it is chosen."""
    lane: int | None = None
    """The loop that runs across the lanes; none means scalar code."""
    lanes: int | None = None
    """The lanes of one vector. The rest of the lane loop's `vector` size is unrolled."""
    stage: tuple[int, ...] = ()
    """The operands that go through a copy that is laid out for the lanes."""
    static_tiles: bool = False
    """Make every tile's size a constant: overlap the last tile with the one before, or peel it."""
    stream: bool = False
    """Store past the caches."""

    def ordered(self, loops: Sequence[int]) -> list[int]:
        return [dim for dim in self.order if dim in loops] + [dim for dim in loops if dim not in self.order]


def _to_attribute(value: Any) -> Attribute:
    if isinstance(value, tuple):
        return ArrayAttr(map(_to_attribute, value))
    return UnitAttr() if value is True else IntegerAttr(value, i64)


def set_schedule(op: Operation, schedule: Schedule) -> None:
    values = {field.name: getattr(schedule, field.name) for field in fields(schedule)}
    entries = {
        name: _to_attribute(v) for name, v in values.items() if v is not None and v is not False and v != ()
    }
    if entries:
        op.attributes[KEY] = DictionaryAttr(entries)
    else:
        op.attributes.pop(KEY, None)


_NESTING = {"tiles": 2, "order": 1, "vector": 1, "stage": 1, "lane": 0, "lanes": 0}
_FLAGS = ("static_tiles", "stream")


def _from_dictionary(op: Operation, config: DictionaryAttr) -> Schedule:
    def numbers(name: str, attribute: Attribute, nesting: int) -> Any:
        if nesting and isinstance(attribute, ArrayAttr):
            return tuple(numbers(name, item, nesting - 1) for item in attribute.data)
        if nesting or not isinstance(attribute, IntegerAttr) or attribute.value.data < 0:
            shape = ("a number", "a list of numbers", "a list of lists of numbers")[_NESTING[name]]
            raise CompileError(op, f"'{name}' in a {KEY} must be {shape}, none negative")
        return attribute.value.data

    values: dict[str, Any] = {}
    for name, attribute in config.data.items():
        if name not in _NESTING and name not in _FLAGS:
            raise CompileError(
                op, f"unknown key '{name}' in a {KEY}; the keys are {', '.join([*_NESTING, *_FLAGS])}"
            )
        values[name] = name in _FLAGS or numbers(name, attribute, _NESTING[name])
    return Schedule(**values)


def _from_levels(tiles: Sequence[Sequence[int]], vectors: Sequence[Sequence[int]], loops: int) -> Schedule:
    """IREE splits the register tile over a parallel and a reduction level, and has its lanes innermost."""

    def fit(level: Sequence[int]) -> tuple[int, ...]:
        return (*(max(size, 0) for size in level[:loops]), *[0] * (loops - len(level)))

    vector = tuple(map(max, zip(*map(fit, vectors))))
    lane = max((dim for dim, size in enumerate(vector) if size > 1), default=None)
    return Schedule(
        tuple(level for level in map(fit, tiles) if any(level)), (), vector if any(vector) else (), lane
    )


def schedule_of(op: Operation, loops: int) -> Schedule | None:
    """The schedule of an op with so many loops, if it has one."""
    config = op.attributes.get(KEY)
    if isinstance(config, codegen.LoweringConfigAttr):
        split = max(len(config.levels) - 3, 1)
        return _from_levels(config.levels[:split], config.levels[split:], loops)
    if isinstance(config, codegen.CPULoweringConfigAttr):
        levels = config.levels
        tiles = [
            levels[name] for name in ("distribution", "cache_parallel", "cache_reduction") if name in levels
        ]
        return _from_levels(
            tiles, [level for name, level in levels.items() if name.startswith("vector")], loops
        )
    if not isinstance(config, DictionaryAttr):
        return None
    schedule = _from_dictionary(op, config)
    if any(len(level) != loops for level in (*schedule.tiles, *filter(None, [schedule.vector]))):
        raise CompileError(op, f"each list of sizes in this {KEY} needs {loops} entries, one for each loop")
    if max([*schedule.order, schedule.lane or -1]) >= loops or len(set(schedule.order)) < len(schedule.order):
        raise CompileError(op, f"'order' and 'lane' in this {KEY} must name distinct loops below {loops}")
    if any(number >= len(op.operands) for number in schedule.stage):
        raise CompileError(op, f"'stage' in this {KEY} must name operands below {len(op.operands)}")
    if schedule.lanes is not None and not 1 <= schedule.lanes <= MAX_LANES:
        raise CompileError(op, f"'lanes' in a {KEY} must be from 1 to {MAX_LANES}")
    return schedule
