"""Small passes for testing the driver."""

import signal
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, StringAttr

from iree_lite.passes.base import Pass
from iree_lite.support.diagnostics import remark, warning


def constants(module):
    return [op for op in module.walk() if op.name == "arith.constant"]


@dataclass(frozen=True)
class Divide(Pass):
    """Divide each integer constant."""

    name = "divide"
    by: int = 2
    then_add: int = 0

    def run(self, module, options):
        for op in constants(module):
            old = op.value.value.data
            op.properties["value"] = IntegerAttr(old // self.by + self.then_add, op.result.type)
            remark(op, f"divided {old}")
            if old % self.by:
                warning(op, f"{old} leaves a remainder")


@dataclass(frozen=True)
class Echo(Pass):
    """Record the options on the module."""

    name = "echo"
    sizes: tuple[int, ...] = (4, 8)
    peel: bool = False
    label: str | None = None

    def run(self, module, options):
        seen = f"{self.sizes} {self.peel} {self.label} {options.target.cpu} {options.strict_fp}"
        module.attributes["seen"] = StringAttr(seen)


@dataclass(frozen=True)
class Corrupt(Pass):
    """Move a constant past its user."""

    name = "corrupt"

    def run(self, module, options):
        op = constants(module)[0]
        user = next(iter(op.result.uses)).operation
        op.detach()
        user.parent.insert_op_after(op, user)


class Interrupt(Pass):
    """Press Ctrl-C."""

    name = "interrupt"

    def run(self, module, options):
        signal.raise_signal(signal.SIGINT)
