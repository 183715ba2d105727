"""Reading and writing relocatable ELF objects, 64-bit and little-endian, as LLVM emits them."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from iree_lite.support.mapped import Data, is_mapped, spilled

PROGBITS, SYMTAB, STRTAB, RELA, NOBITS = 1, 2, 3, 4, 8
"""Types of section."""
ALLOC, INFO_LINK, LINK_ORDER, GROUP = 0x2, 0x40, 0x80, 0x200
"""Flags of a section."""
DATA_SYMBOL, SECTION_SYMBOL, FILE_SYMBOL = 1, 3, 4
"""Types of symbol."""
LOCAL, GLOBAL = 0, 1
"""Bindings of a symbol."""
HIDDEN = 2
"""A visibility."""

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_TABLE_OFFSET, _SECTION_COUNT, _NAMES_INDEX = 6, 12, 13
"""Positions among the header's fields."""


@dataclass(eq=False)
class Section:
    name: str
    type: int
    flags: int
    entry_size: int = 0
    alignment: int = 1
    size: int = 0
    pieces: list[Data] = field(default_factory=list)
    """The contents. They are joined only once, as weights are large."""
    relocations: "list[Relocation]" = field(default_factory=list)

    def append(self, pieces: Iterable[Data], size: int, alignment: int) -> int:
        """Add contents at the next aligned offset, and return that offset."""
        padding = -self.size % alignment
        offset = self.size + padding
        if self.type != NOBITS:
            self.pieces += [bytes(padding), *pieces]
        self.size = offset + size
        self.alignment = max(self.alignment, alignment)
        return offset


@dataclass(eq=False)
class Symbol:
    name: str
    type: int
    binding: int = LOCAL
    visibility: int = 0
    section: Section | None = None
    """None if another object has to define the symbol."""
    offset: int = 0
    size: int = 0


@dataclass
class Relocation:
    offset: int
    type: int
    symbol: Symbol
    addend: int


@dataclass
class Object:
    header: bytes
    """The file's header, which names the machine."""
    sections: list[Section]
    """Without the tables of names, symbols and relocations."""
    symbols: list[Symbol]

    def undefined(self) -> list[str]:
        """What the object leaves for the linker to find."""
        return [symbol.name for symbol in self.symbols if symbol.section is None]


def _string(data: Data, start: int) -> str:
    end = next(at for at in count(start) if not data[at])
    return bytes(data[start:end]).decode()


def read(data: Data) -> Object:
    header = _HEADER.unpack_from(data)
    start = header[_TABLE_OFFSET]
    rows = list(_SECTION.iter_unpack(data[start : start + header[_SECTION_COUNT] * _SECTION.size]))
    view, starts = memoryview(data), [offset for _, _, _, _, offset, *_ in rows]
    contents = [view[offset : offset + size] for _, _, _, _, offset, size, *_ in rows]

    sections: dict[int, Section] = {}
    for index, (name, type, flags, _, _, size, _, _, alignment, entry_size) in enumerate(rows):
        if index and type not in (SYMTAB, STRTAB, RELA):
            assert not flags & (LINK_ORDER | GROUP), "a section depends on another"
            sections[index] = Section(
                _string(data, starts[header[_NAMES_INDEX]] + name), type, flags, entry_size
            )
            sections[index].append([contents[index]], size, alignment or 1)

    symbols: list[Symbol] = []
    for table, (_, type, _, _, _, _, link, *_) in zip(contents, rows):
        for name, info, visibility, index, offset, size in (
            _SYMBOL.iter_unpack(table) if type == SYMTAB else ()
        ):
            text = _string(data, starts[link] + name)
            symbols.append(Symbol(text, info & 0xF, info >> 4, visibility, sections.get(index), offset, size))

    for table, (_, type, _, _, _, _, _, patched, *_) in zip(contents, rows):
        for offset, kind, index, addend in _RELOCATION.iter_unpack(table) if type == RELA else ():
            sections[patched].relocations.append(Relocation(offset, kind, symbols[index], addend))

    kept = [symbol for symbol in symbols[1:] if symbol.type != FILE_SYMBOL]
    return Object(bytes(data[: _HEADER.size]), list(sections.values()), kept)


def _table(
    name: str, type: int, flags: int, layout: struct.Struct, rows: Iterable[tuple[int, ...]]
) -> Section:
    data = b"".join(layout.pack(*row) for row in rows)
    return Section(name, type, flags, layout.size, 8, len(data), [data])


def write(object: Object) -> Data:
    """The file's contents, which are mapped if any of its constants is."""
    strings = Section(".strtab", STRTAB, 0, size=1, pieces=[b"\0"])

    def string(text: str) -> int:
        data = text.encode() + b"\0"
        return strings.append([data], len(data), 1) if text else 0

    section_index = {section: index for index, section in enumerate([None, *object.sections])}
    symbols = sorted(object.symbols, key=lambda symbol: symbol.binding != LOCAL)
    symbol_index = {symbol: index for index, symbol in enumerate(symbols, 1)}
    symbol_rows = [
        (string(s.name), s.binding << 4 | s.type, s.visibility, section_index[s.section], s.offset, s.size)
        for s in symbols
    ]

    # Each section with the `link` and `info` of its row, whose meaning depends on its type.
    entries = [(section, 0, 0) for section in object.sections]
    symbols_index, strings_index = len(entries) + 1, len(entries) + 2
    first_global = 1 + sum(symbol.binding == LOCAL for symbol in symbols)
    entries.append(
        (_table(".symtab", SYMTAB, 0, _SYMBOL, [(0,) * 6, *symbol_rows]), strings_index, first_global)
    )
    entries.append((strings, 0, 0))
    for section in object.sections:
        if rows := [(r.offset, r.type, symbol_index[r.symbol], r.addend) for r in section.relocations]:
            table = _table(f".rela{section.name}", RELA, INFO_LINK, _RELOCATION, rows)
            entries.append((table, symbols_index, section_index[section]))

    names = [string(section.name) for section, _, _ in entries]
    body = Section("", PROGBITS, 0, size=_HEADER.size)
    section_rows = [(0,) * 10]
    for name, (section, link, info) in zip(names, entries):
        offset = body.append(section.pieces, 0 if section.type == NOBITS else section.size, section.alignment)
        place = (0, offset, section.size)
        section_rows.append(
            (name, section.type, section.flags, *place, link, info, section.alignment, section.entry_size)
        )
    table = _table("", PROGBITS, 0, _SECTION, section_rows)

    header = list(_HEADER.unpack(object.header))
    header[_TABLE_OFFSET] = body.append(table.pieces, table.size, table.alignment)
    header[_SECTION_COUNT], header[_NAMES_INDEX] = len(section_rows), strings_index
    pieces = [_HEADER.pack(*header), *body.pieces]
    return spilled(pieces) if any(map(is_mapped, pieces)) else b"".join(pieces)
