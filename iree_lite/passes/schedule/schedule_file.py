"""The text file in which `--tune` leaves schedules, and from which `--schedules` takes them.

    iree-lite schedules 1

    dispatch 5d41402abc4b2a76 cpu=znver4 threads=openmp
      op 1 = {tiles = [[6, 64, 0]], vector = [6, 64, 1], lane = 1}  // A comment.

The key is a digest of the dispatch's ops, and each op line has a lowering_config. See docs/tuning.md.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from iree_lite.dialects import new_context
from iree_lite.support.diagnostics import CompileError, Position, printable
from iree_lite.target.cpus import CORES
from iree_lite.target.machines import Target

_FORMAT, _VERSION = "iree-lite schedules", 1
KEY_DIGITS = 16
_HEADING = re.compile(rf"dispatch\s+([0-9a-f]{{{KEY_DIGITS}}})\s+cpu=([\w.,+-]+)(?:\s+threads=(openmp))?")
_OP_LINE = re.compile(r"op\s+([0-9]{1,9})\s*=\s*(\S.*)")
_NESTED_TOO_DEEPLY = re.compile(r"(\[[^\]]*){3}|\{.*\{")


class Subject(NamedTuple):
    """What an entry is for. A file has at most one entry for each."""

    key: str
    cpu: str
    threads: str | None

    def __str__(self) -> str:
        return f"dispatch {self.key} cpu={self.cpu}" + (f" threads={self.threads}" if self.threads else "")


class Config(NamedTuple):
    attribute: DictionaryAttr
    position: Position


@dataclass
class Entry:
    subject: Subject
    position: Position
    last_line: int
    """That of its last indented line, be it an op or a comment."""
    configs: dict[int, Config] = field(default_factory=dict)
    """By the number of the op."""


def cpu_label(target: Target) -> str:
    """The CPU's name, with any feature that schedules depend on and that has been switched."""
    usual = CORES[target.cpu].features
    added, removed = sorted(target.features - usual), sorted(usual - target.features)
    return ",".join([target.cpu, *(f"+{name}" for name in added), *(f"-{name}" for name in removed)])


def _parse_config(text: str, at: Position) -> DictionaryAttr:
    if _NESTED_TOO_DEEPLY.search(text):
        raise CompileError(at, "a schedule holds only flags, numbers, lists and lists of lists")
    parser = Parser(new_context(), text)
    try:
        attribute = DictionaryAttr(parser.parse_optional_dictionary_attr_dict())
        if parser.pos < len(text):
            parser.raise_error("expected one schedule in braces, such as {vector = [6, 64, 1], lane = 1}")
    except ParseError as error:
        column = at.column + min(error.span.start, len(text))
        raise CompileError(Position(at.file, at.line, column), printable(error.msg)) from None
    except Exception:  # xDSL's attribute classes raise anything when given nonsense.
        raise CompileError(at, "this schedule cannot be read") from None
    return attribute


def _statements(name: str, text: str) -> Iterator[tuple[str, Position]]:
    """Each line that is not blank, without its comment, and where it starts."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            indent = len(line) - len(line.lstrip())
            yield line.partition("//")[0].strip(), Position(name, number, indent + 1)


def _check_version(statement: str, at: Position) -> None:
    found = re.fullmatch(rf"{_FORMAT} ([0-9]+)", statement)
    if not found:
        raise CompileError(at, f"this is not a file of schedules, which starts with '{_FORMAT} {_VERSION}'")
    if found[1] != str(_VERSION):
        raise CompileError(at, f"these schedules have version {found[1]}, and only {_VERSION} can be read")


def _parse_entries(name: str, text: str) -> dict[Subject, Entry]:
    entries: dict[Subject, Entry] = {}
    entry, has_version = None, False
    for statement, at in _statements(name, text):
        if not statement:
            if entry and at.column > 1:
                entry.last_line = at.line
        elif not has_version:
            _check_version(statement, at)
            has_version = True
        elif heading := _HEADING.fullmatch(statement):
            subject = Subject(*heading.groups())
            if subject in entries:
                raise CompileError(at, f"line {entries[subject].position.line} has this entry already")
            entry = entries[subject] = Entry(subject, at, at.line)
        elif (line := _OP_LINE.fullmatch(statement)) and entry:
            if int(line[1]) in entry.configs:
                raise CompileError(at, f"this entry has a schedule for op {int(line[1])} already")
            start = Position(name, at.line, at.column + line.start(2))
            entry.configs[int(line[1])] = Config(_parse_config(line[2], start), start)
            entry.last_line = at.line
        else:
            heading = f"'dispatch KEY cpu=CPU', with a key of {KEY_DIGITS} hexadecimal digits"
            raise CompileError(
                at, f"expected 'op N = {{...}}' or {heading}" if entry else f"expected {heading}"
            )
    return entries


@dataclass(frozen=True)
class ScheduleFile:
    name: str = field(compare=False)
    text: str
    entries: Mapping[Subject, Entry] = field(compare=False, repr=False)

    @staticmethod
    def parse(name: str, text: str) -> "ScheduleFile":
        return ScheduleFile(name, text, _parse_entries(name, text))

    @staticmethod
    def read(path: str | PathLike[str]) -> "ScheduleFile":
        try:
            text = Path(path).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise CompileError(None, f"cannot read {fspath(path)}: {error.strerror}") from None
        return ScheduleFile.parse(fspath(path), text)

    def find(self, wanted: Subject) -> Entry | None:
        """The entry for a dispatch on a CPU. One that was tuned with other threads is better than none."""
        alike = (entry for subject, entry in self.entries.items() if subject[:2] == wanted[:2])
        return self.entries.get(wanted) or min(alike, key=lambda e: bool(e.subject.threads), default=None)

    def with_version(self) -> "ScheduleFile":
        """The file, with its first statement if it is still empty."""
        if any(statement for statement, _ in _statements(self.name, self.text)):
            return self
        return ScheduleFile.parse(self.name, f"{_FORMAT} {_VERSION}\n{self.text}")

    def with_entry(self, subject: Subject, body: list[str]) -> "ScheduleFile":
        """The file with an entry added or replaced. Everything else stays as it was written."""
        file = self.with_version()
        lines, new = file.text.rstrip().split("\n"), [str(subject), *(f"  {line}" for line in body)]
        if old := file.entries.get(subject):
            lines[old.position.line - 1 : old.last_line] = new
        else:
            lines += ["", *new]
        return ScheduleFile.parse(self.name, "\n".join(lines) + "\n")
