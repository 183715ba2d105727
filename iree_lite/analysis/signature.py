"""How C calls each function: its ABI, its symbol and its types. docs/c-abi.md has the conventions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, cast, get_args

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    ShapedType,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Operation

from iree_lite.analysis.context import INITIALIZER_NAME
from iree_lite.dialects.upstream import func, llvm
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.walking import all_ops

Kind = Literal["plain", "dispatch", "ciface", "native"]
"""`native` is for a declared function that is called as it is written, with its descriptors spread."""

_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
_WORKGROUP_FIELDS = ("workgroups", "memory")
ABI_ATTRIBUTE = "iree_lite.abi"
INVOKES, INVOKE_SUFFIX = "iree_lite.invokes", "_invoke"
"""Marks `f_invoke` with the signature of `f`."""
STATE_BYTES = "iree_lite.state_bytes"
"""Marks the entry point that initializes a state."""
CIFACE_PREFIX = "_mlir_ciface_"
DETAILED_SUFFIX = "_detailed"
WORKSPACE, WORKSPACE_SUFFIX = "iree_lite.workspace", "_with_workspace"
WORKSPACE_SIZE_SUFFIX = "_workspace_bytes"
IN_PLACE_SUFFIX = "_in_place"
UNUSED = "iree_lite.unused"
"""Marks an argument that is never read, and whose type the importer lost."""


@dataclass(frozen=True)
class Binding:
    """A buffer that a dispatch finds at some byte offset from `bindings[ordinal]`."""

    ordinal: int
    type: Attribute
    read_only: bool


@dataclass(frozen=True)
class Signature:
    kind: Kind
    name: str
    """The function's name in the input."""
    arguments: tuple[Attribute, ...]
    results: tuple[Attribute, ...]
    """In the plain ABI the caller passes a pointer for each of these, after the arguments."""
    bindings: tuple[Binding, ...] = ()
    constants: int = 0
    """How many push constants a dispatch reads."""
    imported: bool = False
    """Whether the input only declares the function, so that the object's user has to define it."""
    private: bool = False
    """Whether only the module itself calls the function."""
    has_workspace: bool = False
    """Whether the first argument is scratch memory that the caller provides."""
    symbol: str = ""
    """The name in the object, filled in by `signatures`."""
    workgroups: int = 0
    """If not 0, IREE's runtime calls the dispatch once for each of so many workgroups."""
    memory: int = 0
    """The bytes of workgroup memory that each such call needs."""
    assertions: tuple[str, ...] = ()
    """The messages that a detailed status may stand for. Only a detailed entry point has any."""
    has_context: bool = False
    """Whether a pointer to a context follows the parameters. No entry point has one."""
    names: tuple[str, ...] = ()
    """Of the arguments, and then of the results. Only `f_invoke` remembers them, and the ties."""
    ties: tuple[tuple[int, int], ...] = ()
    """Each result that may be written over an argument, with that argument."""

    @property
    def returned(self) -> Attribute | None:
        """The result that is the C function's own return value, in the place of a status."""
        if self.kind in ("plain", "dispatch") or self.private or self.assertions or len(self.results) != 1:
            return None
        return self.results[0] if is_scalar(self.results[0]) else None

    @property
    def has_status(self) -> bool:
        return self.kind in ("plain", "dispatch") or not (self.imported or self.returned)

    def preferred_symbol(self, prefix: str = "") -> str:
        name = c_identifier(self.name if self.imported else prefix + self.name)
        name += DETAILED_SUFFIX if self.assertions else ""
        return CIFACE_PREFIX + name if self.kind == "ciface" else name

    def to_attribute(self) -> Attribute:
        """The form in which an `llvm.func` remembers its signature."""
        fields: dict[str, Attribute] = {
            "kind": StringAttr(self.kind),
            "name": StringAttr(self.name),
            "type": FunctionType.from_lists(self.arguments, self.results),
        }
        if self.assertions:
            fields["assertions"] = ArrayAttr(map(StringAttr, self.assertions))
        if self.names:
            fields["names"] = ArrayAttr(map(StringAttr, self.names))
        if self.ties:
            fields["ties"] = ArrayAttr(ArrayAttr(IntegerAttr(n, i64) for n in tie) for tie in self.ties)
        if self.has_workspace:
            fields["workspace"] = UnitAttr()
        if self.kind == "dispatch":
            fields["constants"] = IntegerAttr(self.constants, i64)
            fields["bindings"] = ArrayAttr(
                ArrayAttr([IntegerAttr(b.ordinal, i64), b.type, *[UnitAttr()] * b.read_only])
                for b in self.bindings
            )
        if self.workgroups:
            fields |= {name: IntegerAttr(getattr(self, name), i64) for name in _WORKGROUP_FIELDS}
        return DictionaryAttr(fields)


def _from_attribute(function: Operation, key: str = ABI_ATTRIBUTE) -> Signature:
    try:
        fields = cast(Any, function.attributes[key]).data
        bindings = (entry.data for entry in fields.get("bindings", ()))
        return Signature(
            _KINDS[fields["kind"].data],
            str(fields["name"].data),
            fields["type"].inputs.data,
            fields["type"].outputs.data,
            tuple(Binding(ordinal.value.data, type, bool(flags)) for ordinal, type, *flags in bindings),
            fields["constants"].value.data if "constants" in fields else 0,
            llvm.is_declaration(function),
            **{name: fields[name].value.data for name in _WORKGROUP_FIELDS if name in fields},
            assertions=tuple(str(message.data) for message in fields.get("assertions", ())),
            names=tuple(str(name.data) for name in fields.get("names", ())),
            ties=tuple((result.value.data, source.value.data) for result, source in fields.get("ties", ())),
            has_workspace="workspace" in fields and isinstance(fields["type"].inputs.data[0], MemRefType),
        )
    except (AttributeError, LookupError, TypeError, ValueError):
        raise CompileError(function, f"'{key}' is malformed") from None


def is_scalar(type: Attribute) -> bool:
    return not isinstance(type, ShapedType)


def c_identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name) or "_"


def unique_names(wanted: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Each name as it is where it comes first and is not taken, else with the first free suffix `_N`."""
    used = set(taken)
    unavailable = used | set(wanted)
    suffixes: dict[str, int] = {}
    names = []
    for stem in wanted:
        name = stem
        if stem in used:
            while name in unavailable:
                suffixes[stem] = suffixes.get(stem, 0) + 1
                name = f"{stem}_{suffixes[stem]}"
        used.add(name)
        unavailable.add(name)
        names.append(name)
    return names


def takes_workspace(function: Operation) -> bool:
    marks: Any = function.properties.get("arg_attrs")
    return bool(marks) and WORKSPACE in marks.data[0].data


def signature_of(function: func.FuncOp) -> Signature:
    """The signature of a bufferized function."""
    name, imported = function.sym_name.data, not function.body.blocks
    arguments, results = function.function_type.inputs.data, function.function_type.outputs.data
    interface: list[Any] = [op for op in all_ops(function) if op.name.startswith("hal.interface.")]
    if interface:
        bindings = tuple(
            Binding(
                op.binding_index,
                op.result.type,
                bool(op.descriptor_flags and op.descriptor_flags.value.data & 1),
            )
            for op in interface
            if op.name == "hal.interface.binding.subspan"
        )
        loads = (op.index + 1 for op in interface if op.name == "hal.interface.constant.load")
        return Signature("dispatch", name, arguments, results, bindings, max(loads, default=0))
    if "iree_lite.plain" in function.attributes:
        inputs = len(arguments) - sum("bufferize.result" in each.data for each in function.arg_attrs or ())
        kind, arguments, results = "plain", arguments[:inputs], arguments[inputs:] + results
    elif imported:
        kind = "ciface" if "llvm.emit_c_interface" in function.attributes else "native"
    else:
        kind = "ciface" if any(isinstance(type, MemRefType) for type in arguments + results) else "plain"
    is_public = function.sym_visibility is None or function.sym_visibility.data == "public"
    private, has_workspace = not (is_public or imported), not imported and takes_workspace(function)
    return Signature(kind, name, arguments, results, (), 0, imported, private, has_workspace)


def symbols(module: ModuleOp, prefix: str = "") -> dict[str, str]:
    """For a module in the LLVM dialect, the name in the object of each function and global."""
    table: dict[str, str] = {}
    definitions: list[tuple[tuple[bool, int], str, str]] = []
    for op in module.ops:
        name = llvm.symbol_name(op)
        if llvm.is_declaration(op):
            table[name] = name
        elif ABI_ATTRIBUTE in op.attributes:
            signature = _from_attribute(op)
            altered = c_identifier(signature.name) != signature.name or bool(signature.assertions)
            definitions.append(
                ((not llvm.is_exported(op), altered), name, signature.preferred_symbol(prefix))
            )
        elif INVOKES in op.attributes:
            signature = _from_attribute(op, INVOKES)
            suffix = INVOKE_SUFFIX + DETAILED_SUFFIX * bool(signature.assertions)
            rank = 2 + (c_identifier(signature.name) != signature.name)
            definitions.append(((False, rank), name, c_identifier(prefix + signature.name) + suffix))
        elif STATE_BYTES in op.attributes:
            definitions.append(((False, 2), name, c_identifier(prefix + INITIALIZER_NAME)))
        else:
            definitions.append(((not llvm.is_exported(op), False), name, c_identifier(prefix + name)))
    # Of those that want one symbol, an exported function that is really called so gets it.
    definitions.sort(key=lambda definition: definition[0])
    unique = unique_names([symbol for _, _, symbol in definitions], table.values())
    return table | {name: symbol for (_, name, _), symbol in zip(definitions, unique)}


def signatures(module: ModuleOp, prefix: str = "") -> list[Signature]:
    """The functions that the object of a module in the LLVM dialect exports, or expects of its user."""
    table = symbols(module, prefix)
    return [
        replace(_from_attribute(op), symbol=table[llvm.symbol_name(op)])
        for op in module.ops
        if ABI_ATTRIBUTE in op.attributes and llvm.is_exported(op)
    ]


def invokers(module: ModuleOp, prefix: str = "") -> list[Signature]:
    """For each `f_invoke` of a module in the LLVM dialect: its own symbol, in the signature of `f`."""
    table = symbols(module, prefix)
    marked = [op for op in module.ops if INVOKES in op.attributes and isinstance(op, llvm.FuncOp)]
    found = [replace(_from_attribute(op, INVOKES), symbol=table[llvm.symbol_name(op)]) for op in marked]
    for op, signature in zip(marked, found):
        if len(signature.names) != len(signature.arguments + signature.results):
            raise CompileError(op, f"'{INVOKES}' is malformed")
    return found


class StateInitializer(NamedTuple):
    symbol: str
    state_bytes: int


def state_initializer(module: ModuleOp, prefix: str = "") -> StateInitializer | None:
    for op in module.ops:
        if isinstance(size := op.attributes.get(STATE_BYTES), IntegerAttr):
            return StateInitializer(symbols(module, prefix)[llvm.symbol_name(op)], size.value.data)
    return None
