"""The cf dialect, with the values passed to a block checked against its arguments."""

from collections.abc import Sequence

from xdsl.dialects import cf as stock
from xdsl.dialects.cf import AssertOp  # noqa: F401
from xdsl.ir import Block, SSAValue

from iree_lite.dialects.upstream.common import dialect_of, require, verify_types


def _verify_edge(target: Block, values: Sequence[SSAValue]) -> None:
    verify_types("the values passed to a block", [value.type for value in values], target.arg_types)


class BranchOp(stock.BranchOp):
    def verify_(self) -> None:
        super().verify_()
        _verify_edge(self.successor, self.arguments)


class ConditionalBranchOp(stock.ConditionalBranchOp):
    def verify_(self) -> None:
        super().verify_()
        _verify_edge(self.then_block, self.then_arguments)
        _verify_edge(self.else_block, self.else_arguments)


class SwitchOp(stock.SwitchOp):
    def verify_(self) -> None:
        super().verify_()
        cases = self.case_values.get_values() if self.case_values else ()
        require(len(set(cases)) == len(cases), "has two cases for one value")
        require(len(self.case_operand) == len(cases), "needs one list of operands for each case")
        for target, values in zip(self.successors, (self.default_operands, *self.case_operand)):
            _verify_edge(target, values)


Cf = dialect_of("cf", globals())
