"""An op's `lowering_config`: everything that decides the shape of its loop nest.

Ours is a plain dictionary, which other MLIR tools can read and a test can write by hand:

    lowering_config = {tiles = [[0, 64, 0]], order = [1, 0, 2], vector = [6, 64, 1], lane = 1, lanes = 16}

IREE's two spellings are read too. docs/schedules.md describes each key.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, DictionaryAttr, IntegerAttr, UnitAttr, i1, i64
from xdsl.ir import Attribute, Operation

from iree_lite.analysis.index import Index
from iree_lite.dialects import codegen
from iree_lite.support.diagnostics import CompileError

KEY = "lowering_config"
MAX_LANES = 64
STREAM = "iree_lite.stream"
"""Marks a vector write that goes past the caches."""
PREFETCH = "iree_lite.prefetch"
"""On a read or a write: the prefetch distance of the schedule that made it, unless that is the default."""

Sizes = tuple[int, ...]
"""A size for each loop."""
Numbers = tuple[int, ...]
"""Some loops or operands, by number."""


@dataclass(frozen=True)
class Schedule:
    """The fields are the attribute's keys."""

    tiles: tuple[Sizes, ...] = ()
    """Levels of tile sizes, outermost first. 0 leaves a loop whole."""
    order: Numbers = ()
    """Loops that run outside the others, outermost first."""
    vector: Sizes = ()
    """The register tile: the trips of each loop that one step does. Empty until it is chosen."""
    lane: int | None = None
    """The loop that runs across the lanes; none means scalar code."""
    lanes: int | None = None
    """The lanes of one vector. The rest of the lane loop's `vector` size is unrolled."""
    interleave: int | None = None
    """The outermost reduction loop is cut into so many equal parts, which take turns at one step each."""
    stage: Numbers = ()
    """The operands that go through a copy that is laid out for the lanes."""
    static_tiles: bool = False
    """Make every tile's size a constant, by peeling or overlapping the last one."""
    stream: bool = False
    """Store past the caches."""
    overlap: Numbers = ()
    """The loops whose last, partial tile moves back over the one before it, instead of being peeled."""
    chunks: Sizes = ()
    """The trips of each loop in a chunk, which one thread computes. 0 leaves a loop whole."""
    versions: tuple[Sizes, ...] = ()
    """For each copy of the op that serves small sizes: the most trips of each loop, or 0 for any number."""
    dot: Numbers = ()
    """The reduction loop whose trips are multiplied in groups. The other keys count its trips in groups."""
    group: int | None = None
    """The trips in such a group: 4, or by default 2."""
    widen: Numbers = ()
    """The narrow inputs that are converted once, ahead of the loops."""
    block: int | None = None
    """How many trips of its reduction a LinalgExt op takes at a time."""
    collapse: int | None = None
    """How many of the innermost loops are merged into one."""
    fuse: bool | None = None
    """True if the op is meant to run inside a neighbour's loops, and False if it must not."""
    staged: bool = False
    """The op is a copy that another op's schedule asked for, so it is not folded back into a reduction."""
    prefetch: int | None = None
    """How many cache lines ahead strided reads are fetched. 0 turns all prefetching off."""
    hint: bool = False
    """The sizes were chosen for another code generator, so the scheduler may replace those that are slow."""
    complete: bool = False
    """Nothing is left for the scheduler to choose: a key that is absent is off."""
    off: frozenset[str] = frozenset()
    """The keys that were spelled out as empty or false, so that the scheduler leaves them so."""

    @property
    def dot_group(self) -> int:
        return self.group or 2

    def states(self, key: str) -> bool:
        """Whether the schedule has an answer for a key, even if that is "none"."""
        return self.complete or key in self.off or _is_set(getattr(self, key))

    def filled(self, **choices: Any) -> "Schedule":
        """The schedule with these choices for the keys that it leaves open."""
        return replace(self, **{key: value for key, value in choices.items() if not self.states(key)})

    def ordered(self, loops: Sequence[int]) -> list[int]:
        """Some loops, outermost first."""
        return [dim for dim in self.order if dim in loops] + [dim for dim in loops if dim not in self.order]

    def outermost(self, loops: Sequence[int], sizes: Sequence[Index]) -> int | None:
        """The first of some loops that has several trips."""
        return next((dim for dim in self.ordered(loops) if sizes[dim].high > 1), None)


_KEYS = {field.name: field.default for field in fields(Schedule) if field.name != "off"}
_FLAGS = {"fuse", *(key for key, default in _KEYS.items() if default is False)}
_SHAPES = ("a number", "a list of numbers", "a list of lists of numbers")


def _is_set(value: object) -> bool:
    return value is not None and value is not False and value != ()


def _to_attribute(value: Any) -> Attribute:
    if isinstance(value, tuple):
        return ArrayAttr(map(_to_attribute, value))
    if isinstance(value, bool):
        return UnitAttr() if value else BoolAttr.from_bool(False)
    return IntegerAttr(value, i64)


def set_schedule(op: Operation, schedule: Schedule) -> None:
    """Write an op's attribute, or remove it if the schedule says nothing."""
    entries = {
        key: _to_attribute(value)
        for key, default in _KEYS.items()
        if (value := getattr(schedule, key)) is not None and (value != default or key in schedule.off)
    }
    if entries:
        op.attributes[KEY] = DictionaryAttr(entries)
    else:
        op.attributes.pop(KEY, None)


def _read_flag(op: Operation, key: str, attribute: Attribute) -> bool:
    if isinstance(attribute, UnitAttr):
        return True
    if isinstance(attribute, IntegerAttr) and (attribute.type == i1 or attribute.value.data in (0, 1)):
        return bool(attribute.value.data)
    raise CompileError(op, f"'{key}' in a {KEY} must stand alone, or be true or false")


def _read_numbers(op: Operation, key: str, attribute: Attribute) -> Any:
    nesting = 2 if key in ("tiles", "versions") else int(_KEYS[key] == ())

    def read(item: Attribute, depth: int) -> Any:
        if depth and isinstance(item, ArrayAttr):
            return tuple(read(inner, depth - 1) for inner in item.data)
        if depth or not isinstance(item, IntegerAttr) or item.value.data < 0:
            raise CompileError(op, f"'{key}' in a {KEY} must be {_SHAPES[nesting]}, none negative")
        return item.value.data

    return read(attribute, nesting)


def _from_dictionary(op: Operation, config: DictionaryAttr) -> Schedule:
    values: dict[str, Any] = {}
    for key, attribute in config.data.items():
        if key not in _KEYS:
            raise CompileError(op, f"unknown key '{key}' in a {KEY}; the keys are {', '.join(_KEYS)}")
        values[key] = (_read_flag if key in _FLAGS else _read_numbers)(op, key, attribute)
    return Schedule(**values, off=frozenset(key for key, value in values.items() if not _is_set(value)))


def _check(op: Operation, schedule: Schedule, loops: int) -> None:
    lists = [*schedule.tiles, *schedule.versions, *filter(None, [schedule.vector, schedule.chunks])]
    if any(len(sizes) != loops for sizes in lists):
        raise CompileError(op, f"each list of sizes in this {KEY} needs {loops} entries, one for each loop")
    named = [*schedule.order, *([] if schedule.lane is None else [schedule.lane])]
    if max(named, default=-1) >= loops or len(set(schedule.order)) < len(schedule.order):
        raise CompileError(op, f"'order' and 'lane' in this {KEY} must name distinct loops below {loops}")
    if max([*schedule.dot, *schedule.overlap], default=-1) >= loops or (schedule.collapse or 0) > loops:
        raise CompileError(
            op, f"'dot', 'overlap' and 'collapse' in this {KEY} must stay within {loops} loops"
        )
    for key in ("stage", "widen"):
        if any(number >= len(op.operands) for number in getattr(schedule, key)):
            raise CompileError(op, f"'{key}' in this {KEY} must name operands below {len(op.operands)}")
    if len(schedule.dot) > 1:
        raise CompileError(op, f"'dot' in a {KEY} applies to one loop only")
    if schedule.lanes is not None and not 1 <= schedule.lanes <= MAX_LANES:
        raise CompileError(op, f"'lanes' in a {KEY} must be from 1 to {MAX_LANES}")
    if schedule.group not in (None, 2, 4):
        raise CompileError(op, f"'group' in a {KEY} must be 2 or 4")
    for key in ("block", "interleave"):
        if getattr(schedule, key) == 0:
            raise CompileError(op, f"'{key}' in a {KEY} must be at least 1")


def _from_levels(tiles: Sequence[Sequence[int]], vectors: Sequence[Sequence[int]], loops: int) -> Schedule:
    """IREE splits the register tile over a parallel and a reduction level, and names no lane loop."""

    def fit(level: Sequence[int]) -> Sizes:
        return (*(max(size, 0) for size in level[:loops]), *[0] * (loops - len(level)))

    # The levels go from parallel to reduction. The lanes are the innermost loop of the first that has one.
    wide = [[dim for dim, size in enumerate(fit(level)) if size > 1] for level in vectors]
    vector = tuple(map(max, zip(*map(fit, vectors))))
    return Schedule(
        tiles=tuple(level for level in map(fit, tiles) if any(level)),
        vector=vector if any(vector) else (),
        lane=next((dims[-1] for dims in wide if dims), None),
        hint=True,
    )


def schedule_of(op: Operation, loops: int) -> Schedule:
    """The schedule of an op with so many loops. It is empty if the op has none."""
    config = op.attributes.get(KEY)
    if isinstance(config, codegen.LoweringConfigAttr):
        split = max(len(config.levels) - 3, 1)
        return _from_levels(config.levels[:split], config.levels[split:], loops)
    if isinstance(config, codegen.CPULoweringConfigAttr):
        named = config.levels
        tiles = [named[key] for key in ("distribution", "cache_parallel", "cache_reduction") if key in named]
        vector_keys = ("vector_common_parallel", "vector_inner_parallel", "vector_reduction")
        return _from_levels(tiles, [named[key] for key in vector_keys if key in named], loops)
    if not isinstance(config, DictionaryAttr):
        return Schedule()
    schedule = _from_dictionary(op, config)
    _check(op, schedule, loops)
    return schedule
