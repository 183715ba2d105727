"""Affine loops, branches and accesses. They are only read: the parser puts scf and memref ops in their place.

affine.for %i = 0 to %n {                    scf.for %i = %c0 to %n step %c1 {
  affine.load %m[%i + 1]             =>        %at = affine.apply (d0 + 1) (%i)
}                                              memref.load %m[%at] }
"""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import AffineMapAttr, AffineSetAttr, IndexType, IntegerAttr, MemRefType, i1
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import IsTerminator

from iree_lite.dialects.common import SEGMENTS
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream import affine, arith, memref, scf
from iree_lite.dialects.upstream.common import dialect_of, element_of, parse_result_types, require

_INDEX = IndexType()


def _parse_map_operands(parser: Parser) -> list[SSAValue]:
    dimensions, symbols = affine.parse_map_operands(parser)
    return dimensions + symbols


def _evaluate(
    ops: list[Operation], map: AffineMap, operands: Sequence[SSAValue], extreme: str = "min"
) -> SSAValue:
    """Append the op, if it takes one, for the least or greatest result of a map."""
    match map.results:
        case [AffineDimExpr(position)]:
            return operands[position]
        case [AffineSymExpr(position)]:
            return operands[map.num_dims + position]
        case [AffineConstantExpr(value)]:
            ops.append(arith.ConstantOp(IntegerAttr(value, _INDEX)))
        case results:
            cls = affine.ApplyOp if len(results) == 1 else affine.MinOp if extreme == "min" else affine.MaxOp
            ops.append(cls(operands, AffineMapAttr(map)))
    return ops[-1].results[0]


def _each(
    ops: list[Operation], space: Any, results: Sequence[AffineExpr], operands: Sequence[SSAValue]
) -> list[SSAValue]:
    return [
        _evaluate(ops, AffineMap(space.num_dims, space.num_symbols, (result,)), operands)
        for result in results
    ]


def _verify_operands(space: Any, operands: Sequence[SSAValue]) -> None:
    count = space.num_dims + space.num_symbols
    require(len(operands) == count, "needs {} indices for its map, but has {}", count, len(operands))


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "affine.yield"
    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), ForOp | IfOp), "must be in an affine.for or an affine.if")

    def modernized(self) -> list[Operation]:
        return [scf.YieldOp(*self.operands)]


def _parse_bound(parser: Parser, extreme: str) -> tuple[AffineMapAttr, Sequence[SSAValue]]:
    if (value := parser.parse_optional_operand(_INDEX)) is not None:
        return AffineMapAttr(AffineMap(0, 1, (AffineSymExpr(0),))), [value]
    if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
        return AffineMapAttr(AffineMap.constant_map(number)), []
    position, is_named = parser.pos, parser.parse_optional_keyword(extreme)
    if not isinstance(map := parser.parse_attribute(), AffineMapAttr) or (
        len(map.data.results) > 1 and not is_named
    ):
        parser.raise_error(
            f"expected a number, a value, or a map with '{extreme}' before it if it has several results",
            position,
        )
    return map, _parse_map_operands(parser)


@op_definition
class ForOp(IRDLOperation):
    name = "affine.for"
    lower = var_operand_def(IndexType)
    upper = var_operand_def(IndexType)
    inits = var_operand_def()
    lowerBoundMap = prop_def(AffineMapAttr)
    upperBoundMap = prop_def(AffineMapAttr)
    step = prop_def(IntegerAttr)
    carried = var_result_def()
    body = region_def("single_block")
    irdl_options = SEGMENTS

    def verify_(self) -> None:
        _verify_operands(self.lowerBoundMap.data, self.lower)
        _verify_operands(self.upperBoundMap.data, self.upper)
        require(self.step.value.data > 0, "needs a positive step")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        start, lower = _parse_bound(parser, "max")
        parser.parse_keyword("to")
        stop, upper = _parse_bound(parser, "min")
        step = parser.parse_integer(allow_boolean=False) if parser.parse_optional_keyword("step") else 1
        arguments, inits = scf.parse_carried(parser, "iter_args")
        return cls.build(
            operands=[lower, upper, inits],
            result_types=[[init.type for init in inits]],
            properties={"lowerBoundMap": start, "upperBoundMap": stop, "step": IntegerAttr(step, _INDEX)},
            regions=[scf.parse_body(parser, [variable.resolve(_INDEX), *arguments])],
            attributes=parser.parse_optional_attr_dict(),
        )

    def modernized(self) -> list[Operation]:
        ops: list[Operation] = [step := arith.ConstantOp(IntegerAttr(self.step.value.data, _INDEX))]
        start = _evaluate(ops, self.lowerBoundMap.data, self.lower, "max")
        stop = _evaluate(ops, self.upperBoundMap.data, self.upper)
        return [*ops, scf.ForOp(start, stop, step, self.inits, self.detach_region(0))]


@op_definition
class IfOp(IRDLOperation):
    name = "affine.if"
    indices = var_operand_def(IndexType)
    condition = prop_def(AffineSetAttr)
    outputs = var_result_def()
    then = region_def("single_block")
    otherwise = region_def()

    def verify_(self) -> None:
        _verify_operands(self.condition.data, self.indices)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, indices = parser.parse_attribute(), _parse_map_operands(parser)
        types, then = parse_result_types(parser), scf.parse_body(parser)
        otherwise = scf.parse_body(parser) if parser.parse_optional_keyword("else") else Region()
        return cls.create(
            operands=indices,
            result_types=types,
            properties={"condition": condition},
            regions=[then, otherwise],
            attributes=parser.parse_optional_attr_dict(),
        )

    def modernized(self) -> list[Operation]:
        ops: list[Operation] = [arith.ConstantOp(IntegerAttr(1, i1))]
        holds, space = ops[0].results[0], self.condition.data
        for each in space.constraints:
            lhs, rhs = _each(ops, space, [each.lhs, each.rhs], self.indices)
            ops.append(
                test := arith.CmpiOp(lhs, rhs, {">=": "sge", "<=": "sle", "==": "eq"}[each.kind.value])
            )
            ops.append(both := arith.AndIOp(holds, test))
            holds = both.result
        then, otherwise = map(self.detach_region, tuple(self.regions))
        return [*ops, scf.IfOp(holds, self.result_types, then, otherwise)]


class _Access(IRDLOperation):
    """The operands are the value to store, if there is one, the memref, and those of the map."""

    map = prop_def(AffineMapAttr)

    def verify_(self) -> None:
        _verify_operands(self.map.data, self.operands[2 - len(self.results) :])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, is_load = parser.pos, cls is LoadOp
        names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        (map, indices), attributes = parser.parse_affine_map_of_ssa_ids(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return cls.create(
            operands=[
                *parser.resolve_operands(names, [element_of(type), type][is_load:], position),
                *indices,
            ],
            result_types=[element_of(type)] * is_load,
            properties={"map": AffineMapAttr(map)},
            attributes=attributes,
        )

    def modernized(self) -> list[Operation]:
        ops, split = list[Operation](), 2 - len(self.results)
        indices = _each(ops, self.map.data, self.map.data.results, self.operands[split:])
        cls = memref.LoadOp if self.results else memref.StoreOp
        return [*ops, cls.create(operands=[*self.operands[:split], *indices], result_types=self.result_types)]


@op_definition
class LoadOp(_Access):
    name = "affine.load"
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def()


@op_definition
class StoreOp(_Access):
    name = "affine.store"
    value = operand_def()
    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)


Affine = dialect_of("affine", vars(affine) | globals())
