"""Reads back the line tables of one of our objects, as far as a profile needs them."""

import io
import struct

from iree_lite.backend import elf

_EXTENDED, _COPY, _ADVANCE_PC, _CONST_ADD_PC = 0, 1, 2, 8
_END_SEQUENCE, _SET_ADDRESS, _SET_DISCRIMINATOR = 1, 2, 4
_HEADER = struct.Struct("<IHIBBBbBB")
"""Of version 4. The length of the header counts from the end of its own field."""
_HEADER_LENGTH_END = 10


def _number(stream: io.BytesIO) -> int:
    """An unsigned LEB128."""
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def _rows(stream: io.BytesIO, addresses: dict[int, int]) -> list[tuple[int, int | None]]:
    """The address and the discriminator of each row of the next table. The end of a sequence has None."""
    start = stream.tell()
    length, _, header_length, unit, _, _, _, line_range, first_special = _HEADER.unpack(
        stream.read(_HEADER.size)
    )
    argument_counts = stream.read(first_special - 1)
    stream.seek(start + _HEADER_LENGTH_END + header_length)

    rows: list[tuple[int, int | None]] = []
    address = discriminator = 0
    while stream.tell() < start + 4 + length:
        opcode = stream.read(1)[0]
        if opcode == _EXTENDED:
            end = _number(stream) + stream.tell()
            kind = stream.read(1)[0]
            if kind == _END_SEQUENCE:
                rows.append((address, None))
            elif kind == _SET_ADDRESS:
                address = addresses[stream.tell()]
            elif kind == _SET_DISCRIMINATOR:
                discriminator = _number(stream)
            stream.seek(end)
        elif opcode >= first_special or opcode == _COPY:
            address += max(opcode - first_special, 0) // line_range * unit
            rows.append((address, discriminator))
            discriminator = 0
        elif opcode == _CONST_ADD_PC:
            address += (255 - first_special) // line_range * unit
        else:
            arguments = [_number(stream) for _ in range(argument_counts[opcode - 1])]
            address += arguments[0] * unit if opcode == _ADVANCE_PC else 0
    return rows


def discriminators(code: elf.Object, origin: str) -> tuple[list[int], list[int]]:
    """Where each stretch of code begins, counted from the symbol `origin`, and its discriminator or 0.

    An instruction that LLVM made or merged has none, and counts with those before it.
    """
    [table] = [section for section in code.sections if section.name == ".debug_line"]
    base = next(symbol.offset for symbol in code.symbols if symbol.name == origin)
    addresses = {each.offset: each.symbol.offset + each.addend - base for each in table.relocations}
    stream, found = io.BytesIO(b"".join(table.pieces)), dict[int, int]()
    while stream.tell() < table.size:
        found |= {address: number or 0 for address, number in _rows(stream, addresses) if number != 0}
    starts = sorted(found)
    return starts, [found[start] for start in starts]
