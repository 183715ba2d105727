"""Constant tensors, as read-only globals."""

from itertools import count

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, SymbolRefAttr, UnitAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.timeline import ancestors
from iree_lite.dialects.upstream import arith, memref
from iree_lite.rewrite import views
from iree_lite.rewrite.builder import Builder


class Constants:
    def __init__(self) -> None:
        self._names: dict[tuple[Operation, Attribute], str] = {}
        self._taken: dict[Operation, set[Attribute | None]] = {}
        self._numbers = count()

    def view(self, b: Builder, op: arith.ConstantOp) -> SSAValue:
        """A memref with the op's value. Equal constants of one module share a global."""
        function = next(outer for outer in ancestors(op) if isinstance(outer.parent_op(), ModuleOp))
        module, type = next(ancestors(function)), views.dense_type(op.result.type)
        if (module, op.value) not in self._names:
            if module not in self._taken:
                self._taken[module] = {each.get_attr_or_prop("sym_name") for each in module.regions[0].ops}
            names = (StringAttr(f"__constant_{number}") for number in self._numbers)
            name = next(name for name in names if name not in self._taken[module])
            self._names[module, op.value] = name.data
            Builder(function).create(
                memref.GlobalOp,
                [],
                sym_name=name,
                sym_visibility=StringAttr("private"),
                type=type,
                initial_value=op.value,
                constant=UnitAttr(),
                alignment=IntegerAttr(64, i64),
            ).location = op.location
        return b.create(
            memref.GetGlobalOp, [], [type], name=SymbolRefAttr(self._names[module, op.value])
        ).results[0]
