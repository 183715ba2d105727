"""The text that IREE prints while it compiles. These functions rely on how MLIR's printer indents."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_BANNER = re.compile(r"^// -----// IR Dump (After|Before) (\S+?):?( Failed:?)? .*", re.MULTILINE)
_END = re.compile(r"^\}.*(\s*\{-#(?s:.*?)#-\})?", re.MULTILINE)
_EXECUTABLE = re.compile(r"^  hal\.executable ", re.MULTILINE)
_HOST_COMMAND = re.compile(r"^ +(stream\.cmd|hal\.command_buffer)\.dispatch", re.MULTILINE)
_HOST_OP = re.compile(r"^  util\.(.*\{\r?\n(?s:.*?)^  \}.*|.*)", re.MULTILINE)


@dataclass(frozen=True)
class Dump:
    """The IR after one pass."""

    pass_name: str
    failed: bool
    line: int
    """Of its banner, which is where `text` starts."""
    text: str

    @cached_property
    def ir(self) -> str:
        """The text without its banner. Passes that change nothing give equal ones."""
        return self.text.partition("\n")[2]


def dumps_in(text: str) -> Iterator[Dump]:
    """Split the output of --mlir-print-ir-after-all. Messages between the dumps are left out."""
    banners = list(_BANNER.finditer(text))
    line, counted = 1, 0
    for banner, stop in zip(banners, [*(later.start() for later in banners[1:]), len(text)]):
        line += text.count("\n", counted, banner.start())
        counted = banner.start()
        if banner[1] == "After":
            end = _END.search(text, banner.end(), stop)
            name = banner[2].rpartition("::")[2]
            yield Dump(name, bool(banner[3]), line, text[banner.start() : end.end() if end else stop])


def without_host_code(text: str) -> str | None:
    """For a module that launches executables from stream or hal code, the text of its executables alone.

    Each line keeps its number. For any other text, such as one whose executables are binaries, None.
    """
    if "hal.interface." not in text or not _EXECUTABLE.search(text) or not _HOST_COMMAND.search(text):
        return None
    return _HOST_OP.sub(lambda op: "\n" * op[0].count("\n"), text)
