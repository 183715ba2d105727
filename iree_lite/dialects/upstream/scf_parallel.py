"""scf.parallel and its reductions. They are only read: the parser puts a nest of scf.for in their place."""

from typing import Self

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    region_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from iree_lite.dialects.common import SEGMENTS
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream import scf
from iree_lite.dialects.upstream.common import dialect_of, parse_result_types, require, verify_types


@op_definition
class ReduceReturnOp(IRDLOperation):
    name = "scf.reduce.return"
    value = operand_def()
    traits = traits_def(IsTerminator())
    assembly_format = "$value attr-dict `:` type($value)"

    def verify_(self) -> None:
        raise VerifyException("must end a region of the scf.reduce that ends an scf.parallel")


@op_definition
class ReduceOp(IRDLOperation):
    name = "scf.reduce"
    terms = var_operand_def()
    combiners = var_region_def()
    traits = traits_def(IsTerminator())
    assembly_format = "(`(` $terms^ `:` type($terms) `)` $combiners)? attr-dict"

    def verify_(self) -> None:
        raise VerifyException("must end an scf.parallel")


@op_definition
class ParallelOp(IRDLOperation):
    name = "scf.parallel"
    lower = var_operand_def(IndexType)
    upper = var_operand_def(IndexType)
    steps = var_operand_def(IndexType)
    inits = var_operand_def()
    totals = var_result_def()
    body = region_def("single_block")
    irdl_options = SEGMENTS

    def verify_(self) -> None:
        block, rank = self.body.block, len(self.lower)
        require(0 < rank == len(self.upper) == len(self.steps), "needs two bounds and a step for each loop")
        verify_types("the body's arguments", block.arg_types, [IndexType()] * rank)
        verify_types("results", self.result_types, self.inits.types)
        end = block.last_op
        require(isinstance(end, ReduceOp | scf.YieldOp), "must end in scf.reduce")
        assert end is not None
        verify_types("the reduced values", end.operand_types, self.result_types)
        require(len(end.regions) == len(self.results), "needs a region in its scf.reduce for each result")
        for region, type in zip(end.regions, self.result_types):
            verify_types("a reduction's arguments", region.block.arg_types, [type, type])
            require(
                isinstance(region.block.last_op, ReduceReturnOp),
                "needs reductions that end in scf.reduce.return",
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, parentheses = parser.pos, parser.Delimiter.PAREN
        names = parser.parse_comma_separated_list(
            parentheses, lambda: parser.parse_argument(expect_type=False)
        )
        bounds = [
            parser.parse_comma_separated_list(parentheses, lambda: parser.parse_operand(IndexType()))
            for word in ("=", "to", "step")
            if parser.parse_characters(word)
        ]
        has_inits = parser.parse_optional_keyword("init")
        inits = (
            parser.parse_comma_separated_list(parentheses, parser.parse_unresolved_operand)
            if has_inits
            else []
        )
        types = parse_result_types(parser)
        return cls.build(
            operands=[*bounds, parser.resolve_operands(inits, types, position)],
            result_types=[types],
            regions=[scf.parse_body(parser, [name.resolve(IndexType()) for name in names])],
            attributes=parser.parse_optional_attr_dict(),
        )

    def modernized(self) -> list[Operation]:
        blocks = [Block(arg_types=[IndexType(), *self.result_types]) for _ in self.lower]
        *_, end = self.body.block.ops
        Rewriter.inline_block(
            self.body.block, InsertPoint.at_end(blocks[-1]), [each.args[0] for each in blocks]
        )
        totals: list[SSAValue] = []
        for region, total, term in zip(end.regions, blocks[-1].args[1:], end.operands):
            *_, last = region.block.ops
            Rewriter.inline_block(region.block, InsertPoint.before(end), [total, term])
            totals.append(last.operands[0])
            Rewriter.erase_op(last)
        Rewriter.replace_op(end, scf.YieldOp(*totals))
        starts = [self.inits, *(block.args[1:] for block in blocks)]
        loops = [
            scf.ForOp(*each) for each in zip(self.lower, self.upper, self.steps, starts, map(Region, blocks))
        ]
        for block, inner in zip(blocks, loops[1:]):
            inner.location = self.location
            block.add_ops([inner, scf.YieldOp(*inner.results)])
        return [loops[0]]


Scf = dialect_of("scf", vars(scf) | globals())
