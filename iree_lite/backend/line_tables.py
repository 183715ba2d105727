"""The metadata from which LLVM writes DWARF line tables that point into the MLIR file.

It holds no types, variables or inlined calls. So the tables name no function, and tools take the names from
the symbols, which a dispatch gets only when it is joined to its callers.
"""

import os

from xdsl.dialects.builtin import LocationAttr, NameLoc, StringAttr
from xdsl.ir import Attribute, Operation

from iree_lite.support.diagnostics import position_of
from iree_lite.support.walking import all_ops

_DWARF_VERSION = 4
"""Older debuggers and profilers read it, and version 5 adds nothing to line tables that we use."""
_MAX_COLUMN = 2**16 - 1
"""LLVM's limit. Past it the column is 0, for unknown."""


def _quoted(path: str) -> str:
    return '"\\' + os.fsencode(path).hex("\\") + '"' if path else '""'


def numbered(location: LocationAttr, number: int) -> LocationAttr:
    """The location with a number, which the tables keep as its discriminator. A profile tells ops by it."""
    if isinstance(location, NameLoc):  # What says that the compiler added an op stays outermost.
        return NameLoc(location.desc, NameLoc(StringAttr(str(number)), location.location))
    return NameLoc(StringAttr(str(number)), location)


def number_of(location: Attribute) -> int:
    """The number that a location was given, or else 0."""
    while isinstance(location, NameLoc):
        if location.desc.data.isdecimal():
            return int(location.desc.data)
        location = location.location
    return 0


def line_table_inputs(root: Operation) -> str:
    """What line tables depend on besides the printed IR, for the key of a cache entry."""
    return repr([os.getcwd(), *(str(position_of(op)) for op in all_ops(root))])


class LineTables:
    """The metadata of one LLVM module. Its nodes are numbered from `first_number`."""

    def __init__(self, first_number: int) -> None:
        self._first_number = first_number
        self._names: dict[str, str] = {}
        """The name of each node, by its text."""
        self._unit: str | None = None
        self._function = ""
        """The node of the function that is being translated."""
        self._function_file = ""

    def _node(self, text: str) -> str:
        return self._names.setdefault(text, f"!{self._first_number + len(self._names)}")

    def _file(self, path: str) -> str:
        return self._node(f"!DIFile(filename: {_quoted(path)}, directory: {_quoted(os.getcwd())})")

    def begin_function(self, op: Operation, symbol: str) -> str:
        """Return what to attach to the definition of a function, whose instructions come next."""
        position = position_of(op)
        self._function_file, line = (position.file, position.line) if position else ("<unknown>", 0)
        file = self._file(self._function_file)
        self._unit = self._unit or self._node(
            f'distinct !DICompileUnit(language: DW_LANG_C, file: {file}, producer: "iree-lite", '
            "isOptimized: true, emissionKind: LineTablesOnly, nameTableKind: None)"
        )
        self._function = self._node(
            f"distinct !DISubprogram(name: {_quoted(symbol)}, file: {file}, line: {line}, scopeLine: {line}, "
            f"type: !DISubroutineType(types: !{{}}), spFlags: DISPFlagDefinition, unit: {self._unit})"
        )
        return f" !dbg {self._function}"

    def attachment(self, op: Operation) -> str:
        """What to attach to the instruction of an op."""
        position, number, scope = position_of(op), number_of(op.location), self._function
        path = position.file if position else self._function_file
        if number or path != self._function_file:
            file = self._file(path)
            scope = self._node(f"!DILexicalBlockFile(scope: {scope}, file: {file}, discriminator: {number})")
        line, column = (position.line, position.column) if position else (0, 0)
        column = column if column <= _MAX_COLUMN else 0
        return ", !dbg " + self._node(f"!DILocation(line: {line}, column: {column}, scope: {scope})")

    def definitions(self) -> list[str]:
        """The lines that end the module."""
        if self._unit is None:
            return []
        flags = [
            self._node(f'!{{i32 7, !"Dwarf Version", i32 {_DWARF_VERSION}}}'),
            self._node('!{i32 2, !"Debug Info Version", i32 3}'),
        ]
        lists = [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{', '.join(flags)}}}"]
        return [*lists, *(f"{name} = {text}" for text, name in self._names.items())]
