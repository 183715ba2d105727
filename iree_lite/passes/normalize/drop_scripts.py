"""Take transform scripts out of a module. They say how to rewrite the program, and are no part of it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.passes.base import Pass
from iree_lite.support.diagnostics import remark
from iree_lite.target.machines import Options

HOLDS_SEQUENCES = "transform.with_named_sequence"
"""MLIR wants this attribute on a module that has named sequences."""


def _is_script(op: Operation) -> bool:
    if isinstance(op, ModuleOp):
        return HOLDS_SEQUENCES in op.attributes and all(map(_is_script, op.ops))
    return op.dialect_name() == "transform"


def scripts_in(module: ModuleOp) -> list[Operation]:
    """The outermost transform ops, and the nested modules that hold nothing else."""
    scripts: list[Operation] = []
    for op in module.ops:
        if _is_script(op):
            scripts.append(op)
        elif isinstance(op, ModuleOp):
            scripts += scripts_in(op)
    return scripts


@dataclass(frozen=True)
class DropTransformScripts(Pass):
    """Remove transform scripts without running them."""

    name = "drop-transform-scripts"

    def run(self, module: ModuleOp, options: Options) -> None:
        for script in scripts_in(module):
            remark(script, "the transform script is dropped; only --transform-interpreter runs it")
            script.detach()
            script.erase()
        module.attributes.pop(HOLDS_SEQUENCES, None)
