"""The index of a parameter file: where each tensor's bytes are, and what the file says they hold."""

import json
import re
import struct
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Entry:
    offset: int
    size: int
    """In bytes. A file that was cut short may not have them all."""
    dtype: str | None = None
    """The name of the elements' NumPy type, or else the file's own word for them."""
    shape: tuple[int, ...] | None = None
    pattern: bytes = b""
    """If not empty, the file holds only these bytes, which repeat."""


Index = Mapping[str, Entry]


class Unreadable(Exception):
    """Why a file has no index."""


def _library(name: str, extra: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise Unreadable(f"a .{extra} file needs `pip install 'iree-lite[{extra}]'`") from None


_IRPA_SEGMENTS = struct.Struct("<40x6Q")
"""In an archive's header: the offset and the size of its entries, of their names, and of their data."""


def _irpa(path: str, contents: memoryview) -> Index:
    """IREE's library refuses an archive that lacks any data, so it gets the index in a sparse file then."""
    if contents[:4] != b"IRPA" or len(contents) < _IRPA_SEGMENTS.size:
        return _whole_irpa(path)
    fields = _IRPA_SEGMENTS.unpack_from(contents)
    *index_ends, data_end = (offset + size for offset, size in zip(fields[::2], fields[1::2]))
    if not max(index_ends) <= len(contents) < data_end:
        return _whole_irpa(path)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(contents[: max(index_ends)])
        file.truncate(data_end)
        return _whole_irpa(file.name)


def _whole_irpa(path: str) -> Index:
    index = _library("iree.runtime", "irpa").ParameterIndex()
    try:
        index.load(path, format="irpa")
    except (ValueError, IndexError, RuntimeError) as error:  # Its message starts with a place in IREE's code.
        raise ValueError(str(error).partition("; ")[2] or error) from None
    entries = {}
    for key, item in index.items():
        # IREE's Python tools note the type and the shape. Its C tools do not.
        kind, _, text = item.metadata.partition(b":")
        noted = json.loads(text) if kind in (b"TENSORv0", b"PYTORCH") else {}
        dtype = noted["dtype"].removeprefix("torch.") if "dtype" in noted else None
        shape = tuple(map(int, noted["shape"])) if "shape" in noted else None
        if item.is_splat:
            entries[key] = Entry(0, item.length, dtype, shape, item.splat_pattern)
        else:
            entries[key] = Entry(item.file_storage[1], item.length, dtype, shape)
    return entries


_KINDS = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex"}
_OTHER_NAMES = {
    "BOOL": "bool",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn",
}


def _numpy_name(word: str) -> str:
    """For a type as safetensors and GGUF spell it, such as BF16."""
    if match := re.fullmatch(r"(F|BF|I|U|C)(8|16|32|64)", word):
        return _KINDS[match[1]] + match[2]
    return _OTHER_NAMES.get(word, word)


def _safetensors(path: str, contents: memoryview) -> Index:
    """The index is JSON, after its length. The makers' library gives copies of tensors, but no offsets."""
    start = 8 + int.from_bytes(contents[:8], "little")
    if start > len(contents):
        raise ValueError("it goes on past the end of the file")
    header = json.loads(bytes(contents[8:start]))
    header.pop("__metadata__", None)
    entries = {}
    for key, item in header.items():
        if missing := sorted({"dtype", "shape", "data_offsets"} - item.keys()):
            raise ValueError(f"{key!r} has no {missing[0]}")
        begin, end = map(int, item["data_offsets"])
        if not 0 <= begin <= end:
            raise ValueError(f"the offsets of {key!r} are not a range")
        shape = tuple(map(int, item["shape"]))
        entries[key] = Entry(start + begin, end - begin, _numpy_name(item["dtype"]), shape)
    return entries


def _gguf(path: str, contents: memoryview) -> Index:
    gguf, entries = _library("gguf", "gguf"), dict[str, Entry]()

    class Reader(gguf.GGUFReader):
        def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
            """The library reads empty arrays past the end, as many as a damaged count says."""
            if offset + dtype().itemsize * int(count) > len(contents):
                raise ValueError("it goes on past the end of the file")
            return super()._get(offset, dtype, count, override_order)

        def _build_tensors(self, start_offs: int, fields: list[Any]) -> None:
            """Read no data, so that a file that was cut short still has an index."""
            for field in fields:
                *_, sizes, (number,), (offset,) = field.parts
                kind, shape = gguf.GGMLQuantizationType(number), tuple(reversed(sizes.tolist()))
                block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
                size = prod(shape) // block * block_bytes
                entries[field.name] = Entry(
                    int(start_offs) + int(offset), size, _numpy_name(kind.name), shape
                )

    if Reader(path).endianess != gguf.GGUFEndian.LITTLE:
        raise Unreadable("it is big-endian")
    return entries


_READERS: dict[str, Callable[[str, memoryview], Index]] = {
    ".irpa": _irpa,
    ".safetensors": _safetensors,
    ".gguf": _gguf,
}


def read_index(path: str, contents: memoryview) -> Index:
    if Path(path).suffix not in _READERS:
        raise Unreadable(f"its name must end in one of {', '.join(_READERS)}")
    try:
        return _READERS[Path(path).suffix](path, contents)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RuntimeError,
        OSError,
    ) as error:
        raise Unreadable(f"its index is cut short or damaged ({error})") from None
