"""Divides a module in the LLVM dialect into the units that LLVM compiles one by one.

Each dispatch is a unit, with copies of the helpers and constants that it uses, and the rest is one more.
The names and the order in a unit follow from its own code alone. So a dispatch gives the same object
whether it went through the passes by itself or among the others.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.network import DISPATCH
from iree_lite.analysis.signature import c_identifier, symbols
from iree_lite.dialects.upstream import llvm
from iree_lite.support.diagnostics import CompileError

DISPATCH_SYMBOL = "iree_lite.dispatch"
"""What a dispatch is called in its own unit. No name from the input has a dot."""


@dataclass(frozen=True)
class Unit:
    members: Sequence[Operation]
    names: Mapping[str, str]
    """The symbol of each member, by its name in the module."""
    root: Operation | None = None
    """The dispatch that this unit defines for the others."""
    callees: Sequence[Operation] = ()
    """The members that are dispatches with units of their own, and so are only declared here."""


def not_llvm(op: Operation) -> CompileError:
    return CompileError(op, f"cannot translate '{op.name}' to LLVM IR")


def whole_unit(module: ModuleOp, prefix: str = "") -> Unit:
    """All of a module as one unit, with `prefix` before the names that it exports."""
    if stranger := next((op for op in module.ops if op.name not in ("llvm.func", "llvm.mlir.global")), None):
        raise not_llvm(stranger)
    names = {name: c_identifier(symbol) for name, symbol in symbols(module, prefix).items()}
    return Unit(list(module.ops), names)


class Division:
    """The units of one module."""

    def __init__(self, whole: Unit) -> None:
        self.whole = whole
        self._by_name = {llvm.symbol_name(op): op for op in whole.members}
        marked = (op for op in whole.members if DISPATCH in op.attributes and not _is_public(op))
        self.dispatches = {op for op in marked if all(map(_may_be_copied, self._reached([op], set())[1:]))}

    def _references(self, member: Operation) -> Iterator[Operation]:
        for op in (op for block in member.regions[0].blocks for op in block.ops):
            reference: Any = op.properties.get("callee") or op.properties.get("global_name")
            if reference and (found := self._by_name.get(reference.root_reference.data)):
                yield found

    def _reached(self, roots: Sequence[Operation], closed: set[Operation]) -> list[Operation]:
        """The roots, then what they refer to in the order of first use. The `closed` ones are not read."""
        order, seen = list(roots), set(roots)
        for member in order:
            for found in () if member in closed else self._references(member):
                if found not in seen:
                    seen.add(found)
                    order.append(found)
        return order

    def _names(self, members: Sequence[Operation], stem: str) -> dict[str, str]:
        """Helpers and constants were numbered across the module, so they are numbered anew."""
        names: dict[str, str] = {}
        for number, op in enumerate(members):
            name = llvm.symbol_name(op)
            is_renamed = not _is_public(op) and op not in self.dispatches
            kind = re.sub(r"_\d+$", "", c_identifier(name))
            names[name] = f"{stem}{kind}.{number}" if is_renamed else self.whole.names[name]
        return names

    def dispatch_unit(self, dispatch: Operation) -> Unit:
        members = self._reached([dispatch], set())
        names = self._names(members, f"{DISPATCH_SYMBOL}.") | {llvm.symbol_name(dispatch): DISPATCH_SYMBOL}
        return Unit(members, names, root=dispatch)

    def main_unit(self) -> Unit:
        """The exported functions, and what they need besides the dispatches."""
        if not self.dispatches:
            return self.whole
        exported = [op for op in self.whole.members if _is_public(op) and not llvm.is_declaration(op)]
        members = self._reached(exported, self.dispatches)
        return Unit(
            members, self._names(members, ""), callees=[op for op in members if op in self.dispatches]
        )


def _is_public(member: Operation) -> bool:
    """Whether the symbol of a member is seen outside the object."""
    return isinstance(member, llvm.FuncOp) and (llvm.is_declaration(member) or llvm.is_exported(member))


def _may_be_copied(member: Operation) -> bool:
    if isinstance(member, llvm.GlobalOp):
        return "constant" in member.properties
    return llvm.is_declaration(member) or not (_is_public(member) or DISPATCH in member.attributes)
