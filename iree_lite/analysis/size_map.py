"""How a dispatch on dynamic tensors states its sizes: as functions of its first `index` arguments.

    func.func private @d(%b: index, %s: index, %x: tensor<?x?x384xf32>) -> tensor<?x?x32xf32>
        attributes {iree_lite.sizes = affine_map<()[b, s] -> (b, s, b * 12, s)>}

The map has one result for each `?` in the signature, in order. Each call has the same attribute. So both
sides know which sizes are equal without seeing each other, and a tensor can be passed as a bare pointer.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, IndexType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap, AffineSymExpr

from iree_lite.analysis.index import Atom, Call, Index, to_affine
from iree_lite.dialects.upstream import func
from iree_lite.dialects.upstream.common import shape_of
from iree_lite.support.diagnostics import CompileError

SIZES = "iree_lite.sizes"


def _signature(op: Operation) -> Sequence[Attribute]:
    if isinstance(op, func.FuncOp):
        return (*op.function_type.inputs, *op.function_type.outputs)
    return (*op.operand_types, *op.result_types)


def _inputs(op: Operation) -> Sequence[SSAValue]:
    return op.body.blocks[0].args if isinstance(op, func.FuncOp) else op.operands


def has_size_map(op: object) -> bool:
    return isinstance(op, func.FuncOp | func.CallOp) and SIZES in op.attributes


def size_map(op: Operation) -> AffineMap:
    """The map of a function or a call that has one."""
    attribute, types = op.attributes[SIZES], _signature(op)
    if isinstance(attribute, AffineMapAttr) and not attribute.data.num_dims:
        dynamic_count = sum(shape_of(type).count(DYNAMIC_INDEX) for type in types)
        index_count = sum(value.type == IndexType() for value in _inputs(op))
        if len(attribute.data.results) == dynamic_count and attribute.data.num_symbols <= index_count:
            return attribute.data
    raise CompileError(op, f"'{SIZES}' must map index arguments to each dynamic size of the signature")


def size_arguments(op: Operation) -> list[SSAValue]:
    """The arguments of a function, or the operands of a call, that are the symbols of its map."""
    return [value for value in _inputs(op) if value.type == IndexType()][: size_map(op).num_symbols]


def dynamic_sizes_map(op: Operation, position: int) -> AffineMap:
    """The part of the map that gives the `?`s of one type of the signature. Results follow the arguments."""
    whole, counts = size_map(op), [shape_of(type).count(DYNAMIC_INDEX) for type in _signature(op)]
    start = sum(counts[:position])
    return AffineMap(0, whole.num_symbols, whole.results[start : start + counts[position]])


def to_size_map(forms: Sequence[Index], symbols: Sequence[Index]) -> AffineMap:
    """The map that gives these forms. Each is a symbol, or a sum of their products and quotients."""

    def leaf(atom: Atom) -> AffineExpr:
        if (form := Index(0, {atom: 1})) in symbols:
            return AffineSymExpr(symbols.index(form))
        assert isinstance(atom, Call) and atom.kind == "mul"
        return AffineBinaryOpExpr(AffineBinaryOpKind.Mul, *map(expression, atom.arguments))

    def expression(form: Index) -> AffineExpr:
        if form in symbols:
            return AffineSymExpr(symbols.index(form))
        return to_affine(form, leaf, lambda atom: Index(0, {atom: 1}) in symbols)

    return AffineMap(0, len(symbols), tuple(map(expression, forms)))
