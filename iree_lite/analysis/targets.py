"""The target that a module asks for, in IREE's attributes or in our own."""

from collections.abc import Iterator, Mapping
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation

from iree_lite.support.diagnostics import CompileError
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Target, target_for, with_features

DEFAULT_CPU = "znver4"
TARGET = "iree_lite.target"
"""On a module, a dictionary with the keys of IREE's executable target. It outranks IREE's attributes."""

_HOLDERS = ("target", "hal.executable.target", "hal.device.targets", "initial_value")
"""The attributes in which IREE puts executable targets, or devices that list them."""
_FORMAT_ARCHITECTURES = {"x86_64": "x86_64", "arm_64": "aarch64"}


def _executable_targets(value: Any) -> Iterator[Attribute]:
    """The #hal.executable.target attributes in a value. Most modules have none, and need not import hal."""
    name = getattr(value, "name", "")
    if name == "hal.executable.target":
        yield value
    elif name in ("hal.device.target", "hal.device.select"):
        yield from _executable_targets(tuple(field for _, field in value.data.fields))
    elif isinstance(value, tuple | ArrayAttr):
        for item in value:
            yield from _executable_targets(item)


def _named_targets(module: ModuleOp) -> Iterator[tuple[Operation, Attribute]]:
    for op in all_ops(module):
        if op.regions or op.name == "util.global":
            for attribute in _executable_targets(tuple(map(op.get_attr_or_prop, _HOLDERS))):
                yield op, attribute


def names_target(module: ModuleOp) -> bool:
    return TARGET in module.attributes or next(_named_targets(module), None) is not None


def _from_settings(op: Operation, settings: Mapping[str, Attribute], triple: str | None = None) -> Target:
    def text(key: str) -> str:
        value = settings.get(key, StringAttr(""))
        if not isinstance(value, StringAttr):
            raise CompileError(None, f"the target's {key} must be a string")
        return value.data

    try:
        target = target_for(text("cpu") or "generic", text("cpu_features"), text("target_triple") or triple)
        if triple and target.triple.partition("-")[0] != triple:
            raise CompileError(None, f"the target's format is for {triple}, but its triple is not")
    except CompileError as error:
        raise CompileError(op, error.diagnostic.message) from None
    return target


def executable_target(op: Operation, attribute: Any) -> Target:
    """What `#hal.executable.target<"backend", "format", {settings}>` means. Errors point at `op`."""
    backend, format = attribute.data.get(0).data, attribute.data.get(1).data
    container, _, machine = format.rpartition("-")
    is_elf = container in ("embedded-elf", "system-elf") and machine in _FORMAT_ARCHITECTURES
    if backend != "llvm-cpu" or not (is_elf or format in ("elf", "static")):
        problem = f"the target {backend!r} with the format {format!r} is not x86-64 or AArch64 ELF"
        raise CompileError(op, f"{problem}; --cpu overrides it")
    settings = attribute.data.get(2, DictionaryAttr({})).data
    return _from_settings(op, settings, _FORMAT_ARCHITECTURES.get(machine))


def own_target(module: ModuleOp) -> Target | None:
    """The one target that a module names, if any. One object cannot serve two, so a second is an error."""
    if (settings := module.attributes.get(TARGET)) is not None:
        if not isinstance(settings, DictionaryAttr):
            raise CompileError(module, f"'{TARGET}' must be a dictionary")
        return _from_settings(module, settings.data)
    first = None
    for op, attribute in _named_targets(module):
        target = executable_target(op, attribute)
        first = first or target
        if target != first:
            raise CompileError(op, "this target differs from an earlier one; choose one with --cpu")
    return first


def choose_target(module: ModuleOp, cpu: str | None, features: str = "") -> Target:
    """The CPU asked for, else the module's own target, else the default; then with `features` switched."""
    target = target_for(cpu) if cpu else own_target(module) or target_for(DEFAULT_CPU)
    return with_features(target, features)


def target_attribute(target: Target) -> DictionaryAttr:
    """The value of `iree_lite.target` that names a target."""
    settings = {"cpu": target.cpu, "cpu_features": target.cpu_features, "target_triple": target.triple}
    return DictionaryAttr({key: StringAttr(value) for key, value in settings.items() if value})
