"""Reads the `[[1.0, 2.0], [3.0, 4.0]]` of a dense literal in bulk. A token for each number is too slow.

Only well-formed lists of plain numbers are read here. The parser reads the rest, and reports the faults.
"""

import re
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import f16, f32, f64, i8, i16, i32, i64

_LIST = re.compile(r"\s*+(\[[-+.,\[\]\w\s]*+)>", re.ASCII)
_NUMBER = re.compile(r"0x[0-9A-Fa-f]{1,64}+|-?\d{1,64}+(?:\.\d*+(?:[eE][+-]?\d++)?)?|true|false", re.ASCII)


def _value(number: str) -> float:
    if number in ("true", "false"):
        return number == "true"
    return float(number) if "." in number else int(number, 16 if "x" in number else 10)


@dataclass(frozen=True)
class NumberList:
    text: str
    start: int
    """Where the text is in the file."""
    end: int
    """Where the file goes on, after the closing `>`."""

    def has_shape(self, shape: Sequence[int]) -> bool:
        """Whether the text is numbers between commas, in brackets that nest as the shape says."""
        expected = "#"
        for size in reversed(shape):
            if not 0 < size * len(expected) <= len(self.text):
                return False
            expected = f"[{','.join([expected] * size)}]"
        return "".join(_NUMBER.sub("#", self.text).split()) == expected

    def encode(self, element: Any, encode_one: Callable[[float, int, Any], bytes]) -> bytes:
        """The elements' bytes. `encode_one(value, position, element)` does those that `struct` cannot."""
        numbers = _NUMBER.findall(self.text)
        with suppress(ValueError, OverflowError, struct.error):
            if element in (f16, f32, f64) and self.text.count(".") == len(numbers):
                return element.pack(list(map(float, numbers)))
            if element in (i8, i16, i32, i64):
                return element.pack(list(map(int, numbers)))

        encoded: dict[str, bytes] = {}
        for match in _NUMBER.finditer(self.text):
            if match[0] not in encoded:
                encoded[match[0]] = encode_one(_value(match[0]), self.start + match.start(), element)
        return b"".join(map(encoded.__getitem__, numbers))


def number_list_at(text: str, position: int) -> NumberList | None:
    """What may be a list of numbers, from just after a `<` to its `>`."""
    match = _LIST.match(text, position)
    return match and NumberList(match[1], match.start(1), match.end())
