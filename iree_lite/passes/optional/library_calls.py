"""Hand linalg ops on memrefs to a library, under MLIR's names and C interface.

    linalg.dot ins(%a, %b) outs(%c)      =>     func.call @linalg_dot_viewsxf32_viewsxf32_viewf32(%a, %b, %c)
    linalg.transpose ins(%a) outs(%b)    =>     %t = memref.transpose %a, then the call for a copy

The library defines `_mlir_ciface_` and that name. Operands are cast to dynamic strides and offset, so that
one function serves every view of a shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AnyFloat,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    UnitAttr,
    VectorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from iree_lite.analysis.values import is_integer
from iree_lite.dialects.upstream import func, layouts, linalg, memref
from iree_lite.dialects.upstream.linalg.named import is_unsigned
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, find
from iree_lite.rewrite.sizes import only_forgets
from iree_lite.support.diagnostics import missed, warning
from iree_lite.target.machines import Options

_NAMED = linalg.CopyOp | linalg.TransposeOp | linalg.FillOp | linalg.ContractionOp | linalg.WindowedOp


def mangled(type: Attribute) -> str | None:
    if not isinstance(type, MemRefType | VectorType):
        return str(type) if is_integer(type) or isinstance(type, AnyFloat) else None
    sizes = ["s" if size == DYNAMIC_INDEX else str(size) for size in type.get_shape()]
    if (element := mangled(type.element_type)) is None:
        return None
    if isinstance(type, VectorType):
        return f"vector{'x'.join(sizes)}{element}"
    view, space = f"view{'x'.join([*sizes, element])}", type.memory_space
    if isinstance(space, IntegerAttr):
        return f"{view}as{space.value.data}"
    return view if isinstance(space, NoneAttr) else None


def why_nameless(op: linalg.DestinationOp) -> str | None:
    """Why no function stands for an op. A name says nothing of attributes, so they must be the defaults."""
    if isinstance(op, linalg.GenericOp):
        return None if op.library_call and op.library_call.data else "it has no library_call attribute"
    if not isinstance(op, _NAMED):
        return "its name does not say what it computes"
    if isinstance(op, linalg.WindowedOp) and {*op.strides, *op.dilations} != {1}:
        return "a call cannot pass its strides and dilations"
    if is_unsigned(op.properties) or (isinstance(op, linalg.ContractionOp) and op.maps != op.default_maps):
        return "a call cannot pass its indexing maps or its cast"
    if None in map(mangled, op.operand_types):
        return "the type of an operand has no spelling in a name"
    return None


def _transposed_type(op: linalg.TransposeOp) -> MemRefType:
    source = op.operands[0].type
    assert isinstance(source, MemRefType)
    shape = [source.get_shape()[axis] for axis in op.axes]
    return MemRefType(
        source.element_type, shape, layouts.transposed(source, op.axes).attribute(), source.memory_space
    )


def _any_view(type: Attribute, any_shape: bool) -> Attribute:
    if not isinstance(type, MemRefType):
        return type
    shape = [DYNAMIC_INDEX if any_shape else size for size in type.get_shape()]
    return MemRefType(
        type.element_type, shape, StridedLayoutAttr([None] * len(shape), None), type.memory_space
    )


def _accepts(callee: Operation, types: Sequence[Attribute]) -> bool:
    def fits(given: Attribute, wanted: Attribute) -> bool:
        is_same_kind = _any_view(given, any_shape=True) == _any_view(wanted, any_shape=True)
        return given == wanted or (is_same_kind and only_forgets(given, wanted))

    if not isinstance(callee, func.FuncOp):
        return False
    signature = callee.function_type
    return (
        not signature.outputs.data
        and len(signature.inputs) == len(types)
        and all(map(fits, types, signature.inputs))
    )


def convert_to_call(op: linalg.DestinationOp, module: ModuleOp, symbols: dict[str, Operation]) -> None:
    """`symbols` holds the module's symbols, and gains the callee if it is new."""
    if op.results:
        return missed(op, "only ops on memrefs become calls")
    if reason := why_nameless(op):
        return warning(op, f"no library call for {op.name}: {reason}")
    types, stem = list(op.operand_types), op.name.replace(".", "_")
    if isinstance(op, linalg.TransposeOp):
        types[0], stem = _transposed_type(op), "linalg_copy"
    given = op.library_call if isinstance(op, linalg.GenericOp) else None
    name = given.data if given else "_".join([stem, *(mangled(type) or "" for type in types)])
    if name not in symbols:
        declaration = func.FuncOp.external(
            name, [_any_view(type, any_shape=bool(given)) for type in types], []
        )
        declaration.attributes["llvm.emit_c_interface"] = UnitAttr()
        declaration.location = op.location
        module.body.block.add_op(symbols.setdefault(name, declaration))
    callee = symbols[name]
    if callee.is_ancestor(op):
        return missed(op, f"it is part of the definition of @{name}")
    if not _accepts(callee, types):
        return warning(op, f"no library call for {op.name}: @{name} already has another type")
    assert isinstance(callee, func.FuncOp)
    b, operands = Builder(op), list[SSAValue](op.operands)
    if isinstance(op, linalg.TransposeOp):
        order = AffineMapAttr(AffineMap(len(op.axes), 0, tuple(map(AffineDimExpr, op.axes))))
        operands[0] = b.pure(memref.TransposeOp, operands[:1], types[0], permutation=order)
    b.insert(
        func.CallOp(name, [shaped.cast(b, *pair) for pair in zip(operands, callee.function_type.inputs)], [])
    )
    erase(op)


@dataclass(frozen=True)
class ConvertLinalgToLibraryCalls(Pass):
    """Replace copies, fills, contractions, convolutions and generics with a library_call by calls."""

    name = "convert-linalg-to-library-calls"

    def run(self, module: ModuleOp, options: Options) -> None:
        tables: dict[ModuleOp, dict[str, Operation]] = {}
        for op in find(module, linalg.DestinationOp):
            table = op.parent_op()
            while table is not None and not isinstance(table, ModuleOp):
                table = table.parent_op()
            assert table is not None
            if table not in tables:
                names = ((symbol.get_attr_or_prop("sym_name"), symbol) for symbol in table.ops)
                tables[table] = {name.data: symbol for name, symbol in names if isinstance(name, StringAttr)}
            convert_to_call(op, table, tables[table])
