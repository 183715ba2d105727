"""Joins objects into one, as `ld -r` would, since llvmlite has no linker.

Sections of one name and kind follow each other, whatever they hold. A hidden symbol is how the parts
refer to each other, so in the end it is local: profilers see it, and other objects do not.
"""

from collections.abc import Sequence
from typing import NamedTuple

from iree_lite.backend import elf
from iree_lite.backend.elf import Object, Relocation, Section, Symbol


class Constant(NamedTuple):
    name: str
    data: bytes
    alignment: int


class _Joiner:
    def __init__(self) -> None:
        self.sections: dict[tuple[str, int, int, int], Section] = {}
        self.symbols: list[Symbol] = []
        self.shared: dict[str | Section, Symbol] = {}
        """The one symbol for each global name, and for the start of each section."""

    def add(self, part: Object) -> None:
        places = {section: self._place(section) for section in part.sections}
        joined = {symbol: self._symbol(symbol, places) for symbol in part.symbols}
        for section, (whole, start) in places.items():
            for relocation in section.relocations:
                symbol, addend = relocation.symbol, relocation.addend
                if symbol.type == elf.SECTION_SYMBOL and symbol.section:
                    addend += places[symbol.section][1]
                whole.relocations.append(
                    Relocation(start + relocation.offset, relocation.type, joined[symbol], addend)
                )

    def _place(self, section: Section) -> tuple[Section, int]:
        """Append a section to the one of its kind. Returns that, and the offset in it."""
        kind = (section.name, section.type, section.flags, section.entry_size)
        whole = self.sections.setdefault(kind, Section(*kind))
        return whole, whole.append(section.pieces, section.size, section.alignment)

    def _symbol(self, symbol: Symbol, places: dict[Section, tuple[Section, int]]) -> Symbol:
        """The symbol of the result that stands for one of a part."""
        section, start = places[symbol.section] if symbol.section else (None, 0)
        joined = Symbol(symbol.name, symbol.type, symbol.binding, symbol.visibility)
        if symbol.type == elf.SECTION_SYMBOL and section:
            joined, start = self.shared.setdefault(section, joined), 0
        elif symbol.binding != elf.LOCAL:
            joined = self.shared.setdefault(symbol.name, joined)
            assert not (section and joined.section), f"{symbol.name} is defined twice"
        self.symbols.append(joined)
        if section:
            joined.type, joined.section = symbol.type, section
            joined.offset, joined.size = start + symbol.offset, symbol.size
        return joined


def join(parts: Sequence[Object]) -> Object:
    joiner = _Joiner()
    for part in parts:
        joiner.add(part)
    return Object(parts[0].header, list(joiner.sections.values()), list(dict.fromkeys(joiner.symbols)))


def localize(whole: Object) -> None:
    """Make the hidden symbols local, once all the parts are there."""
    for symbol in whole.symbols:
        if symbol.visibility == elf.HIDDEN:
            assert symbol.section, f"no part defines {symbol.name}"
            symbol.binding, symbol.visibility = elf.LOCAL, 0


def with_constants(code: Object, constants: Sequence[Constant]) -> Object:
    """The object with those of the constants that it refers to."""
    used = set(code.undefined())
    section, symbols = Section(".rodata", elf.PROGBITS, elf.ALLOC), list[Symbol]()
    for name, data, alignment in constants:
        if name in used:
            offset = section.append([data], len(data), alignment)
            symbols.append(Symbol(name, elf.DATA_SYMBOL, elf.GLOBAL, elf.HIDDEN, section, offset, len(data)))
    return join([code, Object(code.header, [section], symbols)])
