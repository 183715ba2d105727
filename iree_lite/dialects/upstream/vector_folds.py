"""The vector ops that fold a box of terms into an accumulator, and vector.mask, which leaves terms out."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    StringAttr,
    VectorType,
    i1,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.dialects.vector import CombiningKindAttr, CombiningKindFlag
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from iree_lite.dialects.common import KeywordAttr
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.directives import Unspelled, implying, spelled
from iree_lite.dialects.upstream.common import (
    element_of,
    require,
    shape_of,
    verify_same_element,
    verify_types,
)
from iree_lite.dialects.upstream.vector_memory import TransferReadOp, TransferWriteOp, mask_shape

_ADD = CombiningKindAttr(CombiningKindFlag.ADD)


def verify_kind(kind: CombiningKindAttr, type: Attribute) -> None:
    fits = kind.data in ("add", "mul") or kind.data.endswith("f") == isinstance(element_of(type), AnyFloat)
    require(fits, "kind '{}' does not apply to {}", kind.data, type)


def _parse_names(parser: Parser) -> list[UnresolvedOperand]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)


def _parse_types(parser: Parser) -> list[Attribute]:
    parser.parse_punctuation(":")
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


class FoldOp(IRDLOperation):
    """At each point of some loops, the product of the factors is combined with an element of the result."""

    kind = prop_def(CombiningKindAttr, default_value=_ADD)
    fastmath = opt_prop_def()
    result = result_def()
    traits = traits_def(Pure())

    @property
    def loops(self) -> Sequence[Sequence[int]]:
        """The loop on each axis of each factor, then of the result. Any further operand starts that."""
        raise NotImplementedError

    @property
    def sizes(self) -> list[int]:
        sizes: dict[int, int] = {}
        values = [*self.operands[: len(self.loops) - 1], self.result]
        for value, loops in zip(values, self.loops):
            require(len(loops) == len(shape_of(value.type)), "{} must have rank {}", value.type, len(loops))
            wanted = [sizes.setdefault(loop, size) for loop, size in zip(loops, shape_of(value.type))]
            require(wanted == list(shape_of(value.type)), "{} must have the shape {}", value.type, wanted)
        return [size for _, size in sorted(sizes.items())]

    def verify_(self) -> None:
        *factors, kept = self.loops
        used = {loop for loops in factors for loop in loops}
        require(used == set(range(len(self.sizes))) >= set(kept), "each loop must index a factor")
        starts = self.operand_types[len(factors) :]
        verify_types("accumulators", starts, [self.result.type] * len(starts))
        verify_same_element(self.operands[0].type, self.operands[len(factors) - 1].type)
        verify_kind(self.kind, self.result.type)


@irdl_attr_definition
class IteratorTypeAttr(KeywordAttr):
    name = "vector.iterator_type"
    KEYWORDS = ("parallel", "reduction")


@op_definition
class ContractOp(FoldOp):
    name = "vector.contract"
    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    acc = operand_def()
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])

    @property
    def loops(self) -> Sequence[Sequence[int]]:
        maps = (indexing.data.results for indexing in self.indexing_maps)
        return [[index.position for index in each if isinstance(index, AffineDimExpr)] for each in maps]

    def verify_(self) -> None:
        maps, kinds = [indexing.data for indexing in self.indexing_maps], self.iterator_types.data
        require(
            len(maps) == 3 and all(m.is_projected_permutation() and m.num_dims == len(kinds) for m in maps),
            "needs 3 indexing maps that are projected permutations of its {} loops",
            len(kinds),
        )
        FoldOp.verify_(self)
        parallel = [loop for loop, kind in enumerate(kinds) if kind.data == "parallel"]
        require(len(self.sizes) == len(kinds), "each loop must index a factor")
        require(sorted(self.loops[2]) == parallel, "the result must be indexed by the parallel loops")
        old, new = element_of(self.lhs.type), element_of(self.result.type)
        is_wider = getattr(old, "bitwidth", 64) < getattr(new, "bitwidth", 0)
        require(
            old == new or (is_wider and isinstance(old, AnyFloat) == isinstance(new, AnyFloat)),
            "cannot widen {} to {}",
            *(old, new),
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, traits = parser.pos, parser.parse_attribute()
        names = _parse_names(parser)
        attributes = dict(getattr(traits, "data", {})) | parser.parse_optional_attr_dict()
        types = _parse_types(parser)
        parser.parse_keyword("into")
        types.append(parser.parse_type())
        if isinstance(kinds := attributes.get("iterator_types"), ArrayAttr):
            attributes["iterator_types"] = ArrayAttr(
                IteratorTypeAttr(kind.data) if isinstance(kind, StringAttr) else kind for kind in kinds
            )
        operands = parser.resolve_operands(names, types, position)
        return cls.create(operands=operands, result_types=types[-1:], attributes=attributes)

    def print(self, printer: Printer) -> None:
        kinds = ArrayAttr(StringAttr(kind.data) for kind in self.iterator_types)
        printer.print_op_attributes(
            {"indexing_maps": self.indexing_maps, "iterator_types": kinds, "kind": self.kind}
        )
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.lhs.type}, {self.rhs.type} into {self.result.type}")


@op_definition
class OuterProductOp(FoldOp):
    name = "vector.outerproduct"
    lhs = operand_def(VectorType)
    rhs = operand_def()
    acc = opt_operand_def(VectorType)

    @property
    def loops(self) -> Sequence[Sequence[int]]:
        return ([0], [1], [0, 1]) if isinstance(self.rhs.type, VectorType) else ([0], [], [0])

    def verify_(self) -> None:
        FoldOp.verify_(self)
        verify_same_element(self.lhs.type, self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, names, attributes = parser.pos, _parse_names(parser), parser.parse_optional_attr_dict()
        types = _parse_types(parser)
        result = VectorType(element_of(types[0]), [size for type in types for size in shape_of(type)])
        operands = parser.resolve_operands(names, [*types, result][: max(len(names), 2)], position)
        return cls.create(operands=operands, result_types=[result], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes | ({"kind": self.kind} if self.acc else {}))
        printer.print_string(f" : {self.lhs.type}, {self.rhs.type}")


Kind = spelled(
    "Kind", lambda parser: CombiningKindAttr(CombiningKindAttr.parse_parameter(parser)), "<{0.data}>".format
)


@op_definition
class MultiReductionOp(FoldOp):
    name = "vector.multi_reduction"
    source = operand_def(VectorType)
    acc = operand_def()
    reduction_dims = prop_def(DenseArrayBase[I64])
    assembly_format = (
        "custom<Kind>($kind) `,` $source `,` $acc custom<Unspelled>($fastmath) attr-dict $reduction_dims"
        " `:` type($source) `to` custom<Same>(type($result), type($acc))"
    )
    custom_directives = (Kind, Unspelled, implying("Same", lambda type: [type]))

    @property
    def loops(self) -> Sequence[Sequence[int]]:
        every = range(len(shape_of(self.source.type)))
        return every, [axis for axis in every if axis not in self.reduction_dims.get_values()]

    def verify_(self) -> None:
        axes = self.reduction_dims.get_values()
        require(
            len(axes) == len(set(axes) & set(self.loops[0])),
            "must reduce distinct axes of {}",
            self.source.type,
        )
        FoldOp.verify_(self)
        verify_same_element(self.source.type, self.result.type)


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "vector.yield"
    traits = traits_def(IsTerminator(), Pure())

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), MaskOp), "must end the body of a vector.mask")


def _lanes_to_mask(op: Operation) -> Sequence[int]:
    if isinstance(op, TransferReadOp | TransferWriteOp):
        require(op.mask is None, "cannot mask a transfer that has a mask of its own")
        return mask_shape(
            op.permutation_map.data, (op.result if isinstance(op, TransferReadOp) else op.vector).type
        )
    if isinstance(op, FoldOp):
        return op.sizes
    require(op.name == "vector.reduction", "cannot mask {}", op.name)
    return shape_of(op.operands[0].type)


@op_definition
class MaskOp(IRDLOperation):
    """Runs one op on some of its lanes. The other lanes of a read hold `passthru`, if that is given."""

    name = "vector.mask"
    mask = operand_def(VectorType.constr(i1))
    passthru = opt_operand_def(VectorType)
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    @property
    def masked(self) -> Operation:
        return next(iter(self.body.block.ops))

    def verify_(self) -> None:
        *ops, end = self.body.block.ops
        require(
            len(ops) == 1 and isinstance(end, YieldOp) and list(end.operands) == list(ops[0].results),
            "the body must be one op, whose results it yields",
        )
        require(not self.body.block.args, "the body takes no arguments")
        verify_types("results", self.result_types, ops[0].result_types)
        shape = _lanes_to_mask(ops[0])
        require(list(shape_of(self.mask.type)) == list(shape), "needs a mask with the shape {}", shape)
        if self.passthru is not None:
            is_plain = isinstance(ops[0], TransferReadOp) and ops[0].permutation_map.data.is_minor_identity()
            require(is_plain, "only a read without a permutation takes a passthru")
            verify_types("results", self.result_types, [self.passthru.type])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, names = parser.pos, _parse_names(parser)
        body, attributes = parser.parse_region(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        mask = parser.parse_type()
        results = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
        if (last := body.last_block and body.last_block.last_op) and not isinstance(last, YieldOp):
            body.blocks[-1].add_op(YieldOp(*last.results))
        operands: Sequence[SSAValue] = parser.resolve_operands(
            names, [mask, *results][: len(names)], position
        )
        return cls.create(operands=operands, result_types=results, attributes=attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        with printer.delimited(" { ", " }"):
            printer.print_string(self.masked.name)
            self.masked.print(printer)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.mask.type}")
        for type in self.result_types:
            printer.print_string(f" -> {type}")
