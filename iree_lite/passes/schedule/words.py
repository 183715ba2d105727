"""Says in words what schedule each loop nest has, for --remarks and --html."""

from collections.abc import Iterator, Sequence
from dataclasses import fields

from xdsl.ir import Operation

from iree_lite.analysis.schedule import KEY, Schedule
from iree_lite.analysis.values import Facts
from iree_lite.extensions import loop_nest_ops, tiler_for
from iree_lite.support.diagnostics import remark

_SILENT = ("hint", "complete", "off", "fuse", "staged", "static_tiles", "lanes", "group")


def _numbered(noun: str, numbers: Sequence[int]) -> str:
    *others, last = map(str, numbers)
    return f"{noun}s {', '.join(others)} and {last}" if others else f"{noun} {last}"


def _clauses(schedule: Schedule, trips: Sequence[str]) -> dict[str, str]:
    """The words for each key that is set, in the order in which the keys are applied."""

    def box(sizes: Sequence[int]) -> str:
        return "x".join(str(size or whole) for size, whole in zip(sizes, trips))

    s = schedule
    words = {
        "versions": lambda: f"versions for at most {' and '.join(map(box, s.versions))}",
        "dot": lambda: f"{_numbered('loop', s.dot)} multiplied in groups of {s.dot_group}",
        "widen": lambda: f"{_numbered('operand', s.widen)} widened beforehand",
        "chunks": lambda: f"chunks of {box(s.chunks)} for the threads",
        "stage": lambda: f"{_numbered('operand', s.stage)} staged through a copy",
        "tiles": lambda: f"tiles of {', then '.join(map(box, s.tiles))}",
        "order": lambda: f"loop order {' '.join(map(str, s.ordered(range(len(trips)))))}",
        "overlap": lambda: f"last tile of {_numbered('loop', s.overlap)} overlapped",
        "block": lambda: f"blocks of {s.block} along the reduction",
        "collapse": lambda: f"last {s.collapse} loops merged",
        "vector": lambda: f"register tile of {'x'.join(map(str, s.vector))}",
        "lane": lambda: f"{s.lanes or 'the'} lanes along loop {s.lane}",
        "interleave": lambda: f"the reduction in {s.interleave} parts that take turns",
        "stream": lambda: "stores that pass the caches",
        "prefetch": lambda: f"prefetching {s.prefetch} lines ahead" if s.prefetch else "no prefetching",
    }
    stated = {
        field.name: value
        for field in fields(schedule)
        if (value := getattr(schedule, field.name)) != field.default and field.name not in _SILENT
    }
    if s.ordered(range(len(trips))) == list(range(len(trips))):
        stated.pop("order", None)
    others = {key: key if value is True else f"{key} {value}" for key, value in stated.items()}
    return {key: say() for key, say in words.items() if key in stated} | {
        key: text for key, text in others.items() if key not in words
    }


def nests_in_words(root: Operation) -> Iterator[tuple[Operation, str]]:
    """Each op whose schedule makes a loop nest, with that schedule in words."""
    for op in loop_nest_ops(root):
        tiler = tiler_for(op, Facts()) if KEY in op.attributes else None
        if tiler is None or (schedule := tiler.schedule).fuse or not tiler.sizes:
            continue
        trips = ["?" if size.constant is None else str(size.constant) for size in tiler.sizes]
        clauses = list(_clauses(schedule, trips).values())
        if schedule.vector and schedule.lane is None:
            clauses.append("no vectors")
        yield op, f"schedule for loops of {'x'.join(trips)}: {'; '.join(clauses) or 'plain loops'}"


def remark_on_schedules(root: Operation) -> None:
    for op, words in nests_in_words(root):
        remark(op, words)
