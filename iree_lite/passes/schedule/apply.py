"""Give each dispatch the schedules that a file has for it, ahead of --configure.

A dispatch is found by a digest of its ops as they are after the graph stage. Names, locations, the values of
weights, and where a binding's bytes lie are no part of it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.network import is_weight
from iree_lite.analysis.schedule import KEY, Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import Facts, constant_of, is_array
from iree_lite.dialects.upstream import func, linalg
from iree_lite.extensions import has_loop_nest, loop_nest_ops, tiler_for
from iree_lite.passes.base import Pass
from iree_lite.passes.schedule.schedule_file import KEY_DIGITS, Entry, ScheduleFile, Subject, cpu_label
from iree_lite.rewrite.editing import find
from iree_lite.support.cache import digest
from iree_lite.support.diagnostics import CompileError, remark, warning
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options


class BadEntry(CompileError):
    """A fault in the file of schedules, not in the program."""


def _described_ops(function: Operation) -> Iterator[Operation]:
    """The ops that compute or rearrange tensors, each with the ops inside it."""
    for op in all_ops(function):
        if has_loop_nest(op) or (op.dialect_name() == "tensor" and any(map(is_array, op.results))):
            yield from all_ops(op)


def dispatch_key(function: Operation) -> str:
    numbers: dict[SSAValue, int] = {}

    def operand(value: SSAValue) -> str:
        if (constant := constant_of(value)) is not None:
            return f"{constant} : {value.type}"
        number = numbers.setdefault(value, len(numbers)) if value.type.name != "index" else ""
        return f"{'weight' if is_weight(value) else '%'}{number} : {value.type}"

    parts: list[str] = []
    for op in _described_ops(function):
        if op.name == "arith.constant":
            continue
        arguments = [argument for region in op.regions for block in region.blocks for argument in block.args]
        settings = [f"{name} = {value}" for name, value in sorted(op.properties.items()) if name != "doc"]
        parts += [op.name, *settings, *map(operand, (*op.operands, *op.results, *arguments))]
    return digest(parts).hex()[:KEY_DIGITS]


def subject_of(function: Operation, options: Options) -> Subject:
    return Subject(dispatch_key(function), cpu_label(options.target), options.threads)


def schedule_in(op: Operation) -> Schedule:
    """The schedule of an op that has a loop nest. It is empty if the op's loops cannot be changed."""
    if isinstance(op, linalg.StructuredOp):
        return schedule_of(op, len(op.iterators))
    tiler = tiler_for(op, Facts())
    return tiler.schedule if tiler else Schedule()


def entry_schedules(entry: Entry, function: Operation, options: Options) -> dict[int, Schedule]:
    """An entry's schedules, by the number of the op. One that does not fit is an error at its line."""
    ops, schedules = list(loop_nest_ops(function)), dict[int, Schedule]()
    for number, (attribute, position) in entry.configs.items():
        if number >= len(ops):
            raise BadEntry(position, f"there is no op {number}: this dispatch has ops 0 to {len(ops) - 1}")
        try:
            schedule = _read_for(ops[number], attribute)
        except CompileError as error:
            raise BadEntry(position, error.diagnostic.message) from None
        if entry.subject.threads != options.threads:  # The chunks are then for the scheduler to choose.
            schedule = replace(schedule, chunks=(), off=schedule.off - {"chunks"})
        schedules[number] = schedule
    return schedules


def _read_for(op: Operation, config: DictionaryAttr) -> Schedule:
    own: Mapping[str, Attribute] = dict(op.attributes)
    op.attributes[KEY] = config
    try:
        return schedule_in(op)
    finally:
        op.attributes = dict(own)


def set_schedules(function: Operation, schedules: Mapping[int, Schedule]) -> None:
    for number, op in enumerate(loop_nest_ops(function)):
        if number in schedules:
            set_schedule(op, schedules[number])


def apply_file(file: ScheduleFile, module: ModuleOp, options: Options) -> set[Subject]:
    """Returns the subject of each dispatch of the module, whether or not the file has an entry for it."""
    subjects: set[Subject] = set()
    for function in find(module, func.FuncOp):
        if next(loop_nest_ops(function), None) is None:
            continue
        subjects.add(subject := subject_of(function, options))
        if entry := file.find(subject):
            set_schedules(function, entry_schedules(entry, function, options))
            remark(function, f"scheduled by the entry at {entry.position}")
    return subjects


def warn_of_unused(file: ScheduleFile, subjects: set[Subject]) -> None:
    """An entry for another CPU is in order if the same dispatch has one for this CPU too."""
    for entry in file.entries.values():
        same = [subject for subject in subjects if subject.key == entry.subject.key]
        if not same:
            warning(entry.position, "this entry is not used: no dispatch of the program has its key")
        elif not any(map(file.find, same)):
            cpus = f"it is for {entry.subject.cpu}, and the target is {min(same).cpu}"
            warning(entry.position, f"this entry is not used: {cpus}")


@dataclass(frozen=True)
class ApplySchedules(Pass):
    """Write the schedules from a `file` of iree-lite-run --tune on their ops, for --configure to complete.

    It finds the dispatches as they are after `iree-lite-compile --compile-to=graph`.
    """

    name = "apply-schedules"
    file: str = ""

    def run(self, module: ModuleOp, options: Options) -> None:
        if not self.file:
            raise CompileError(None, 'name the file of schedules: --apply-schedules="file=FILE"')
        schedules = ScheduleFile.read(self.file)
        warn_of_unused(schedules, apply_file(schedules, module, options))


class ApplyLoadedSchedules(ApplySchedules):
    """The pass as the compiler runs it, with a file that has been read.

    If it serves `several` modules, the caller warns of unused entries in the end.
    """

    def __init__(self, schedules: ScheduleFile, several: bool = False) -> None:
        super().__init__(schedules.name)
        self.schedules, self.several, self.seen = schedules, several, set[Subject]()

    def run(self, module: ModuleOp, options: Options) -> None:
        self.seen |= apply_file(self.schedules, module, options)
        if not self.several:
            warn_of_unused(self.schedules, self.seen)
