"""Constant tensors, as read-only globals.

%c = arith.constant dense<[1, 2]>     =>     memref.global constant @__constant_0 = dense<[1, 2]>
                                             %c = memref.get_global @__constant_0
"""

from itertools import count

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, SymbolRefAttr, UnitAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.timeline import ancestors
from iree_lite.dialects.upstream import arith, memref
from iree_lite.rewrite import views
from iree_lite.rewrite.builder import Builder


class ConstantGlobals:
    """Makes one global for all the equal constants of a module."""

    def __init__(self) -> None:
        self._names: dict[tuple[Operation, Attribute], StringAttr] = {}
        self._symbols: dict[Operation, set[Attribute | None]] = {}
        self._numbers = count()

    def get_global(self, b: Builder, op: arith.ConstantOp) -> SSAValue:
        """Emit a memref that holds the op's value."""
        function = next(outer for outer in ancestors(op) if isinstance(outer.parent_op(), ModuleOp))
        module = next(ancestors(function))
        type = views.dense_type(op.result.type)
        key = module, op.value
        if key not in self._names:
            self._names[key] = self._unused_name(module)
            definition = Builder(function).create(
                memref.GlobalOp,
                [],
                sym_name=self._names[key],
                sym_visibility=StringAttr("private"),
                type=type,
                initial_value=op.value,
                constant=UnitAttr(),
                alignment=IntegerAttr(views.ALIGNMENT, i64),
            )
            definition.location = op.location
        return b.create(memref.GetGlobalOp, [], [type], name=SymbolRefAttr(self._names[key])).results[0]

    def _unused_name(self, module: Operation) -> StringAttr:
        if module not in self._symbols:
            self._symbols[module] = {op.get_attr_or_prop("sym_name") for op in module.regions[0].ops}
        names = (StringAttr(f"__constant_{number}") for number in self._numbers)
        return next(name for name in names if name not in self._symbols[module])
