"""The scf dialect: xDSL's ops with MLIR's full syntax and checks, and forall."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import scf as stock
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IndexType, TensorType, i1, i64
from xdsl.dialects.scf import ConditionOp, YieldOp
from xdsl.dialects.utils import parse_assignment, print_assignment
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    lazy_traits_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsTerminator,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
)

from iree_lite.dialects.common import SEGMENTS
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import parse_result_types, require, verify_fields, verify_types
from iree_lite.dialects.upstream.slices import Index, mixed, parse_indices, print_indices, split

_BOUND_WORDS = ("=", "to", "step")


def _print_result_types(printer: Printer, op: Operation) -> None:
    if op.results:
        with printer.delimited(" -> (", ")"):
            printer.print_list(op.result_types, printer.print_attribute)


def parse_carried(parser: Parser, keyword: str) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    """Parse `keyword(%argument = %initial, ...) -> (types)`, if it is there."""
    if not parser.parse_optional_keyword(keyword):
        return [], []
    position = parser.pos
    pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_assignment(parser))
    values = parser.resolve_operands([value for _, value in pairs], parse_result_types(parser), position)
    return [name.resolve(value.type) for (name, _), value in zip(pairs, values)], values


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    """Parse a region whose `scf.yield` may be left out."""
    region = parser.parse_region(arguments)
    if (block := region.last_block) is not None and not _is_terminated(block):
        block.add_op(YieldOp())
    return region


def _is_terminated(block: Block) -> bool:
    return block.last_op is not None and block.last_op.has_trait(IsTerminator, value_if_unregistered=False)


def _print_body(printer: Printer, region: Region, with_terminator: bool) -> None:
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False, print_block_terminators=with_terminator)


def _verify_yields(region: Region, types: Sequence[Attribute]) -> None:
    for block in region.blocks:
        if (last := block.last_op) is not None and not last.successors:
            require(isinstance(last, YieldOp), "must end in scf.yield, not in {}", last.name)
            verify_types("the yielded values", last.operand_types, types)


def _verify_branches(op: Operation) -> None:
    """Check regions that take no arguments and yield the op's results."""
    for region in op.regions:
        require(region.first_block is None or not region.first_block.args, "regions take no arguments")
        _verify_yields(region, op.result_types)


class ForOp(stock.ForOp):
    def verify_(self) -> None:
        verify_fields(self)
        verify_types("results", self.result_types, self.iter_args.types)
        verify_types("the body's arguments", self.body.block.arg_types, (self.lb.type, *self.result_types))
        _verify_yields(self.body, self.result_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        if parser.parse_optional_keyword("unsigned"):
            parser.raise_error("loops with an unsigned comparison are not supported", position)
        variable, lower = parse_assignment(parser)
        parser.parse_keyword("to")
        upper = parser.parse_unresolved_operand()
        parser.parse_keyword("step")
        step = parser.parse_unresolved_operand()
        arguments, initial = parse_carried(parser, "iter_args")
        type = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
        lower, upper, step = parser.resolve_operands([lower, upper, step], [type] * 3, position)
        op = cls(lower, upper, step, initial, parse_body(parser, [variable.resolve(type), *arguments]))
        op.attributes = parser.parse_optional_attr_dict()
        return op


class IfOp(stock.IfOp):
    def verify_(self) -> None:
        super().verify_()
        require(self.false_region.blocks or not self.results, "with results needs an else region")
        _verify_branches(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, types, then = parser.parse_operand(i1), parse_result_types(parser), parse_body(parser)
        otherwise = parse_body(parser) if parser.parse_optional_keyword("else") else Region()
        return cls(condition, types, then, otherwise, parser.parse_optional_attr_dict())


class WhileOp(stock.WhileOp):
    def verify_(self) -> None:
        verify_fields(self)
        before, after = self.before_region.block, self.after_region.block
        verify_types("the first region's arguments", before.arg_types, self.operand_types)
        verify_types("the second region's arguments", after.arg_types, self.result_types)
        condition = before.last_op
        require(isinstance(condition, ConditionOp), "must end its first region in scf.condition")
        assert condition is not None
        verify_types("the values of scf.condition", condition.operand_types[1:], self.result_types)
        _verify_yields(self.after_region, self.operand_types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, parentheses = parser.pos, parser.Delimiter.PAREN
        pairs = (
            parser.parse_optional_comma_separated_list(parentheses, lambda: parse_assignment(parser)) or []
        )
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        values = parser.resolve_operands([value for _, value in pairs], type.inputs.data, position)
        before = parser.parse_region([name.resolve(value.type) for (name, _), value in zip(pairs, values)])
        parser.parse_keyword("do")
        op = cls(values, type.outputs.data, before, parser.parse_region())
        if attributes := parser.parse_optional_attr_dict_with_keyword():
            op.attributes.update(attributes.data)
        return op

    def print(self, printer: Printer) -> None:
        _print_assignments(printer, " ", self.before_region.block.args, self.arguments)
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)
        _print_body(printer, self.before_region, with_terminator=True)
        printer.print_string(" do ")
        printer.print_region(self.after_region)
        printer.print_op_attributes(self.attributes, print_keyword=True)


def _print_assignments(
    printer: Printer, prefix: str, arguments: Sequence[BlockArgument], values: Sequence[SSAValue]
) -> None:
    if values:
        with printer.delimited(f"{prefix}(", ")"):
            printer.print_list(zip(arguments, values), lambda pair: print_assignment(printer, *pair))


class ExecuteRegionOp(stock.ExecuteRegionOp):
    traits = traits_def(RecursiveMemoryEffect())

    def verify_(self) -> None:
        super().verify_()
        _verify_branches(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(parse_result_types(parser), parser.parse_region())
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        _print_result_types(printer, self)
        _print_body(printer, self.region, with_terminator=True)
        printer.print_op_attributes(self.attributes)


class IndexSwitchOp(stock.IndexSwitchOp):
    def verify_(self) -> None:
        super().verify_()
        _verify_branches(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value, attributes = parser.parse_operand(IndexType()), parser.parse_optional_attr_dict()
        types: Sequence[Attribute] = []
        if parser.parse_optional_punctuation("->"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        cases, regions = list[int](), list[Region]()
        while parser.parse_optional_keyword("case"):
            cases.append(parser.parse_integer())
            regions.append(parse_body(parser))
        parser.parse_keyword("default")
        return cls(
            value, DenseArrayBase.from_list(i64, cases), parse_body(parser), regions, types, attributes
        )


@op_definition
class InParallelOp(IRDLOperation):
    """The end of a forall's body, which holds the inserts into its shared outputs."""

    name = "scf.forall.in_parallel"
    region = region_def("single_block")
    traits = lazy_traits_def(lambda: (IsTerminator(), NoTerminator(), Pure(), HasParent(ForallOp)))

    def __init__(self, inserts: Sequence[Operation] = ()) -> None:
        super().__init__(regions=[Region(Block(inserts))])

    def verify_(self) -> None:
        require(not self.region.block.args, "takes no arguments")
        for op in self.region.block.ops:
            require(op.name == "tensor.parallel_insert_slice", "cannot hold {}", op.name)
            require(op.operands[1].owner is self.parent, "may only insert into the loop's shared outputs")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(regions=[parser.parse_region([])], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.region, print_empty_block=False)
        printer.print_op_attributes(self.attributes)


@op_definition
class ForallOp(IRDLOperation):
    """Loops with independent iterations. The body takes the induction variables, then the outputs."""

    name = "scf.forall"
    dynamicLowerBound = var_operand_def(IndexType)
    dynamicUpperBound = var_operand_def(IndexType)
    dynamicStep = var_operand_def(IndexType)
    outputs = var_operand_def(TensorType)
    staticLowerBound = prop_def(DenseArrayBase.constr(i64))
    staticUpperBound = prop_def(DenseArrayBase.constr(i64))
    staticStep = prop_def(DenseArrayBase.constr(i64))
    mapping = opt_prop_def(ArrayAttr)
    res = var_result_def()
    body = region_def("single_block")
    irdl_options = SEGMENTS
    traits = traits_def(SingleBlockImplicitTerminator(InParallelOp), RecursiveMemoryEffect())

    def __init__(
        self,
        lower_bounds: Sequence[Index],
        upper_bounds: Sequence[Index],
        steps: Sequence[Index],
        outputs: Sequence[SSAValue],
        body: Region,
    ) -> None:
        static, dynamic = zip(*map(split, (lower_bounds, upper_bounds, steps)))
        super().__init__(
            operands=[*dynamic, outputs],
            result_types=[[output.type for output in outputs]],
            properties=dict(zip(("staticLowerBound", "staticUpperBound", "staticStep"), static)),
            regions=[body],
        )

    @property
    def lower_bounds(self) -> list[Index]:
        return mixed(self.staticLowerBound, self.dynamicLowerBound)

    @property
    def upper_bounds(self) -> list[Index]:
        return mixed(self.staticUpperBound, self.dynamicUpperBound)

    @property
    def steps(self) -> list[Index]:
        return mixed(self.staticStep, self.dynamicStep)

    def verify_(self) -> None:
        rank = len(self.upper_bounds)
        require(
            len(self.lower_bounds) == len(self.steps) == rank, "needs two bounds and a step for each loop"
        )
        require(all(step > 0 for step in self.steps if isinstance(step, int)), "needs positive steps")
        require(not self.mapping or len(self.mapping) == rank, "needs one mapping for each loop")
        verify_types("results", self.result_types, self.outputs.types)
        expected = (*[IndexType()] * rank, *self.result_types)
        verify_types("the body's arguments", self.body.block.arg_types, expected)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parentheses = parser.Delimiter.PAREN
        names = parser.parse_comma_separated_list(
            parentheses, lambda: parser.parse_argument(expect_type=False)
        )
        if parser.parse_optional_keyword("in"):
            lower, upper, steps = [0] * len(names), parse_indices(parser, parentheses), [1] * len(names)
        else:
            lower, upper, steps = (
                parse_indices(parser, parentheses) for word in _BOUND_WORDS if parser.parse_characters(word)
            )
        arguments, outputs = parse_carried(parser, "shared_outs")
        body = parser.parse_region([*(name.resolve(IndexType()) for name in names), *arguments])
        if (block := body.last_block) is not None and not _is_terminated(block):
            block.add_op(InParallelOp())
        op = cls(lower, upper, steps, outputs, body)
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        lower, upper, steps = self.lower_bounds, self.upper_bounds, self.steps
        arguments = self.body.block.args
        printer.print_string(" ")
        printer.print_operands(arguments[: len(upper)])
        is_normalized = set(lower) <= {0} and set(steps) <= {1}
        for word, indices in [("in", upper)] if is_normalized else zip(_BOUND_WORDS, (lower, upper, steps)):
            printer.print_string(f" {word} ")
            print_indices(printer, indices, "()")
        _print_assignments(printer, " shared_outs", arguments[len(upper) :], self.outputs)
        _print_result_types(printer, self)
        _print_body(printer, self.body, with_terminator=bool(self.results))
        printer.print_op_attributes(self.attributes | ({"mapping": self.mapping} if self.mapping else {}))
