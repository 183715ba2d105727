"""Refuse what the input says about its data or its calls and compiled code would not honour.

Such a program can still be read, transformed and printed. An attribute that changes what an op computes
is the verifier's business; one with a dialect's prefix may be dropped, by MLIR's own rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp, NoneAttr, TensorType
from xdsl.ir import Attribute, Operation

from iree_lite.passes.base import Pass
from iree_lite.support.diagnostics import CompileError, warning
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options

_HONOURED = {"lowering_config", "compilation_info", "no_inline"}
_HINTS = {
    *("alignment", "invariant", "branch_weights", "memory_space", "consume", "affinity", "lazy"),
    *("translation_info", "root_op", "sources", "source_locs", "arg_attrs", "res_attrs", "sym_visibility"),
    *("workgroup_size", "subgroup_size"),
}
"""What MLIR or IREE defines, and a correct compiler is free to drop."""
_CALLING_CONVENTIONS = ("llvm.", "func.varargs", "bufferization.buffer_layout")
"""How the attributes start that may change the way in which a function is called."""
_HARMLESS_CONVENTIONS = {
    *("emit_c_interface", "signext", "zeroext", "noalias", "noundef", "nonnull", "nocapture", "nofree"),
    *("align", "dereferenceable", "dereferenceable_or_null", "readonly", "writeonly", "readnone"),
}
_FIRST_SPECIAL_SPACE = 256
"""From here on, x86 gives address spaces a meaning: segments, and narrow pointers."""


def _why_unsupported(type: Any) -> str | None:
    type = getattr(type, "tensor", type)  # The contents of a binding.
    if isinstance(type, TensorType):
        encoding = type.encoding
        if not (isinstance(encoding, NoneAttr) or encoding.name.startswith("iree_encoding.")):
            return f"the tensor encoding {encoding} is not supported"
    if isinstance(type, MemRefType):
        space = type.memory_space
        is_ordinary = isinstance(space, IntegerAttr) and 0 <= space.value.data < _FIRST_SPECIAL_SPACE
        if not (is_ordinary or isinstance(space, NoneAttr) or space.name == "hal.descriptor_type"):
            return f"the memory space {space} is not supported"
    return None


def _types(op: Operation) -> Iterator[Attribute]:
    """Those of the values that an op defines. A block's arguments repeat types from elsewhere."""
    yield from op.result_types
    if op.name in ("func.func", "util.func"):
        type: Any = op.properties["function_type"]
        yield from (*type.inputs, *type.outputs)


def _check_convention(function: Operation) -> None:
    lists: Any = (function.properties.get(name, ()) for name in ("arg_attrs", "res_attrs"))
    names = [*function.attributes, *(name for items in lists for item in items for name in item.data)]
    for name in names:
        if name.startswith(_CALLING_CONVENTIONS) and name.removeprefix("llvm.") not in _HARMLESS_CONVENTIONS:
            raise CompileError(function, f"the attribute {name!r} is not supported")


def _warn_of_unknown(op: Any) -> None:
    for name in op.attributes:
        if "." not in name and name not in _HONOURED | _HINTS:
            declared = op.get_irdl_definition().properties if hasattr(op, "get_irdl_definition") else ()
            near = get_close_matches(name, [*declared, *sorted(_HONOURED)], n=1)
            hint = f"; did you mean '{near[0]}'?" if near else ""
            warning(op, f"the attribute {name!r} has no effect on '{op.name}'{hint}")


@dataclass(frozen=True)
class CheckAttributes(Pass):
    """Refuse encodings, memory spaces and calling conventions that would be lost; warn of unknown names."""

    name = "check-attributes"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in all_ops(module):
            if reason := next(filter(None, map(_why_unsupported, _types(op))), None):
                raise CompileError(op, reason)
            if op.name.startswith("check."):
                raise CompileError(op, f"an object cannot evaluate {op.name}; use iree-lite-run --check")
            if op.name.endswith(".func"):
                _check_convention(op)
            _warn_of_unknown(op)
