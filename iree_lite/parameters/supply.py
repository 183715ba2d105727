"""Replace each named parameter in a module by its data, which stays in its file.

    util.global @w = #flow.parameter.named<"model"::"w"> : tensor<3x4xf32>
    =>
    util.global @w = dense<...> : tensor<3x4xf32>

From then on a parameter is a constant like any other.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    ModuleOp,
    TensorType,
)
from xdsl.ir import Attribute

from iree_lite.analysis.targets import DEFAULT_CPU
from iree_lite.dialects.parameters import NamedParameterAttr
from iree_lite.parameters.formats import Entry, Index, Unreadable, read_index
from iree_lite.passes.base import Pass
from iree_lite.pipeline import Driver
from iree_lite.support import mapped
from iree_lite.support.constants import float_from_bits
from iree_lite.support.diagnostics import CompileError, did_you_mean
from iree_lite.support.raw_data import from_raw_data, unpacked_data
from iree_lite.support.splats import splat
from iree_lite.support.walking import all_ops
from iree_lite.target.elements import ELEMENTS, Element, find_element
from iree_lite.target.machines import Options, target_for
from iree_lite.target.packing import bits_in_binding

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class ParameterFile:
    scope: str
    path: str

    @staticmethod
    def parse(text: str) -> "ParameterFile":
        """`[SCOPE=]FILE`."""
        scope, path = text.split("=", 1) if "=" in text else ("", text)
        return ParameterFile(scope, path)

    @cached_property
    def contents(self) -> memoryview:
        try:
            return mapped.whole_file(self.path)
        except OSError as error:
            raise Unreadable(error.strerror) from None
        except ValueError:
            raise Unreadable("it is empty") from None

    @cached_property
    def index(self) -> Index:
        return read_index(self.path, self.contents)

    def require_readable(self) -> Index:
        """For a file that the program may need nothing from."""
        try:
            return self.index
        except Unreadable as problem:
            raise CompileError(None, f"cannot read {self.path}: {problem}") from None


def parameter_files(given: Paths | Mapping[str, Paths]) -> list[ParameterFile]:
    """For the Python API: texts as for --parameters, paths without a scope, or the paths of each scope."""

    def listed(paths: Paths) -> Iterable[Any]:
        return [paths] if isinstance(paths, str | os.PathLike) else paths

    if isinstance(given, Mapping):
        return [ParameterFile(scope, os.fspath(path)) for scope in given for path in listed(given[scope])]
    return [
        ParameterFile.parse(each) if isinstance(each, str) else ParameterFile("", os.fspath(each))
        for each in listed(given)
    ]


class _Refused(Exception):
    """The end of a sentence that starts with the parameter's name."""


def _find(parameter: NamedParameterAttr, files: Sequence[ParameterFile]) -> tuple[ParameterFile, Entry]:
    """The first file of its scope that has a parameter."""
    scope, key = parameter.scope.data, parameter.key.data
    files = [file for file in files if file.scope == scope]
    if not files:
        raise _Refused(f"is in no file; name one with --parameters={scope and f'{scope}='}FILE")
    for file in files:
        try:
            if entry := file.index.get(key):
                return file, entry
        except Unreadable as problem:
            raise _Refused(f"cannot be read from {file.path}: {problem}") from None
    hint = did_you_mean(key, [name for file in files for name in file.index])
    raise _Refused(f"is not in {' or '.join(file.path for file in files)}{hint and f'.{hint}'}")


def _is_same_type(entry: Entry, element: Element, shape: tuple[int, ...], is_packed: bool) -> bool:
    """Blocks such as Q4_0 are read as bytes, and packed elements may be kept as bytes, in any shape."""
    if entry.dtype is None or entry.shape is None:
        return True
    if all(row.numpy_name != entry.dtype for row in ELEMENTS.values()):
        return element.bits == 8 and element.kind != "float"
    if is_packed and entry.dtype in ("int8", "uint8"):
        return True
    dtype = entry.dtype.removeprefix("u") if element.kind == "signless" else entry.dtype
    if entry.dtype == "bool" and element.name == "i8":  # As IREE stores an i1.
        dtype = "int8"
    return dtype == element.numpy_name and (entry.shape == shape or {entry.shape, shape} == {(), (1,)})


def _described(entry: Entry) -> str:
    names = (row.name for row in reversed(ELEMENTS.values()) if row.numpy_name == entry.dtype)
    name = next((name for name in names if name != "index"), str(entry.dtype)).replace("si", "i")
    return "x".join([*map(str, entry.shape or ()), name])


def _offset(parameter: NamedParameterAttr) -> int | None:
    """Where the tensor starts, if it is only a part of its entry."""
    config = parameter.config.data
    offset = config.get("offset")
    if config and (len(config) > 1 or not isinstance(offset, IntegerAttr) or offset.value.data < 0):
        raise _Refused("has a configuration that is not supported: only an `offset` is")
    return offset.value.data if isinstance(offset, IntegerAttr) else None


def _stored(data: mapped.Data, type: TensorType, element: Element) -> Any:
    """IREE's layout as xDSL's, which gives each element a C type."""
    if element.bits == 8 * element.bytes:
        return data

    def convert(raw: bytes) -> bytes:
        if element.bits == 1:
            raw = raw.translate(b"\0" + b"\1" * 255) if bits_in_binding(type) == 8 else raw
        if bits_in_binding(type) < 8:
            raw = unpacked_data(raw, element.bits, type.element_count())
        elif (used := -(-element.bits // 8)) < element.bytes:
            raw = b"".join(raw[start : start + used] for start in range(0, len(raw), element.bytes))
        return from_raw_data(raw, type.element_type)

    return mapped.converted(data, type.element_count() * element.bytes, convert)


def _elements(parameter: NamedParameterAttr, type: TensorType[Any], files: Sequence[ParameterFile]) -> Any:
    element, shape = find_element(type), type.get_shape()
    if element is None or DYNAMIC_INDEX in shape:
        raise _Refused(f"must be a number or a static tensor of numbers, not {parameter.type}")
    file, entry = _find(parameter, files)
    bits, offset = bits_in_binding(type), _offset(parameter)
    size = -(-prod(shape) * bits // 8)
    if offset is None and not _is_same_type(entry, element, shape, bits < 8):
        raise _Refused(f"is {_described(entry)} in {file.path}, but the program wants {parameter.type}")
    if entry.size != size if offset is None else entry.size < offset + size:
        wanted = f"{parameter.type} takes {size}" + (f" from byte {offset} on" if offset else "")
        raise _Refused(f"has {entry.size} bytes in {file.path}, but {wanted}")

    start = entry.offset + (offset or 0)
    if entry.pattern:
        start %= len(entry.pattern)
        pattern = entry.pattern[start:] + entry.pattern[:start]
        first = (pattern * element.bytes)[: element.bytes]
        if bits == element.bits >= 8 and first * len(pattern) == pattern * element.bytes:
            return splat(type, first)
        data = (pattern * -(-size // len(pattern)))[:size]
    elif start + size > len(file.contents):
        problem = f"it ends at byte {start + size}, but the file has {len(file.contents)}"
        raise _Refused(f"is cut short in {file.path}: {problem}")
    else:
        data = mapped.shared(file.contents[start : start + size])
    return DenseIntOrFPElementsAttr(type, BytesAttr(_stored(data, type, element)))


def _literal(parameter: NamedParameterAttr, files: Sequence[ParameterFile]) -> Attribute:
    type: Any = parameter.type
    if isinstance(type, TensorType):
        return _elements(parameter, type, files)
    if (element := find_element(type)) is None or element.kind == "complex" or hasattr(type, "shape"):
        raise _Refused(f"must be a number or a static tensor of numbers, not {type}")
    one = _elements(parameter, TensorType(type, []), files)
    if isinstance(type, AnyFloat):
        return float_from_bits(int.from_bytes(one.data.data, "little"), type)
    return IntegerAttr(one.get_values()[0], type)


@dataclass(frozen=True)
class _SupplyParameters(Pass):
    """A pass, so that the driver repeats it when it looks for the cause of an internal error."""

    name = "parameters"
    files: Sequence[ParameterFile]

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in all_ops(module):
            for name, parameter in op.properties.items():
                if isinstance(parameter, NamedParameterAttr):
                    try:
                        op.properties[name] = _literal(parameter, self.files)
                    except _Refused as problem:
                        raise CompileError(op, f"the parameter {parameter.key.data!r} {problem}") from None
        for file in self.files:
            file.require_readable()


def supply_parameters(driver: Driver, module: ModuleOp, files: Sequence[ParameterFile]) -> None:
    driver.run([_SupplyParameters(files)], module, Options(target_for(DEFAULT_CPU)))


def read_program(driver: Driver, text: str, filename: str, files: Sequence[ParameterFile]) -> ModuleOp:
    """Read a module that is to be compiled or run, and so needs all its parameters."""
    module = driver.read(text, filename)
    if files or ".parameter.named" in text:
        supply_parameters(driver, module, files)
    return module
