"""Showing messages to a person: one located line, the source line under it, and never a traceback."""

import os
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from iree_lite.cli.files import display_name, read_text
from iree_lite.pipeline import InternalError
from iree_lite.support.diagnostics import CompileError, Diagnostic, listening

TRACEBACK_VARIABLE = "IREE_LITE_TRACEBACK"
_SHOWN_COLUMNS = 120
EVERY_PASS = "all"


@dataclass
class Source:
    """The input file, and the messages about it."""

    name: str
    text: str = ""
    remarks: Collection[str] = ()
    """The passes whose remarks are shown."""

    def is_shown(self, diagnostic: Diagnostic) -> bool:
        return diagnostic.severity != "remark" or bool({EVERY_PASS, diagnostic.origin} & {*self.remarks})

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def show(self, diagnostic: Diagnostic) -> None:
        if diagnostic.severity == "remark":
            if self.is_shown(diagnostic):
                print(diagnostic, file=sys.stderr)
            return
        print(diagnostic, file=sys.stderr)
        at = diagnostic.position
        if at and at.file == self.name and self.text and 0 < at.line <= len(self._lines):
            line = self._lines[at.line - 1]
            start = max(0, at.column - _SHOWN_COLUMNS * 3 // 4)
            shown = "".join(c if c.isprintable() else " " for c in line[start : start + _SHOWN_COLUMNS])
            before, after = "..." * (start > 0), "..." * (len(line) > start + _SHOWN_COLUMNS)
            print(f"{before}{shown}{after}\n{'^':>{len(before) + at.column - start}}", file=sys.stderr)


@contextmanager
def reporting(path: str | Source, remarks: Collection[str] = ()) -> Iterator[Source]:
    """Read a file, unless given a source, and show the `with` block's messages. An error exits with 1."""
    source = path if isinstance(path, Source) else Source(display_name(path), remarks=remarks)
    try:
        if isinstance(path, str):
            source.text = read_text(path)
        with listening(source.show):
            yield source
    except (CompileError, InternalError) as error:
        if os.environ.get(TRACEBACK_VARIABLE):
            traceback.print_exc()
        if isinstance(error, CompileError):
            source.show(error.diagnostic)
        else:
            print(f"{source.name}: error: {error}", file=sys.stderr)
            error.add_note(f"{TRACEBACK_VARIABLE}=1 shows the traceback")
        for note in getattr(error, "__notes__", ()):
            print(f"note: {note}", file=sys.stderr)
        sys.exit(1)
