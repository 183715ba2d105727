"""Attention: `softmax(body(Q K * scale) + mask) V`, on axes that indexing maps name.

A loop's role follows from the operands that it indexes:

    keys       the value but not the output; softmax runs over these
    features   neither the value nor the output; the query and the key are multiplied along these
    rows       the output, and the query, the key or the mask; each has a softmax of its own.
               The batch is those that the key or the value also has, and the queries are the rest.
    columns    the output and the value alone
"""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
)
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import IRDLOperation, opt_prop_def, prop_def, region_def, result_def, traits_def
from xdsl.traits import Pure

from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.linalg_ext.base import LinalgExtOp
from iree_lite.dialects.linalg_ext.composite import CustomOp
from iree_lite.dialects.upstream.common import require

QUERY, KEY, VALUE, SCALE, MASK = range(5)


class _AttentionLike(LinalgExtOp):
    INPUT_COUNTS: ClassVar = (4, 5)
    PROPERTIES: ClassVar = ("indexing_maps", "decomposition_config")

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    decomposition_config = opt_prop_def(DictionaryAttr)
    body = region_def("single_block")

    @property
    def mask(self) -> SSAValue | None:
        return self.operands[MASK] if len(self.inputs) > MASK else None

    def loops_of(self, number: int) -> list[int]:
        """The loop on each axis of an operand."""
        results = self.indexing_maps.data[number].data.results
        return [index.position for index in results if isinstance(index, AffineDimExpr)]

    @property
    def loop_sizes(self) -> tuple[int, ...]:
        sizes = [DYNAMIC_INDEX] * self.indexing_maps.data[0].data.num_dims
        for number, operand in enumerate(self.operands):
            for loop, size in zip(self.loops_of(number), operand_shape(operand)):
                sizes[loop] = size if sizes[loop] == DYNAMIC_INDEX else sizes[loop]
        return tuple(sizes)

    def _loops_in(self, *numbers: int) -> Sequence[int]:
        return list(dict.fromkeys(loop for number in numbers for loop in self.loops_of(number)))

    @property
    def keys(self) -> list[int]:
        return [loop for loop in self.loops_of(VALUE) if loop not in self.loops_of(len(self.inputs))]

    @property
    def features(self) -> list[int]:
        return [
            loop for loop in self._loops_in(QUERY, KEY) if loop not in self._loops_in(VALUE, len(self.inputs))
        ]

    @property
    def rows(self) -> list[int]:
        scored = self._loops_in(QUERY, KEY, *range(MASK, len(self.inputs)))
        return [loop for loop in self.loops_of(len(self.inputs)) if loop in scored]

    @property
    def batch(self) -> list[int]:
        return [loop for loop in self.rows if loop in self._loops_in(KEY, VALUE)]

    @property
    def queries(self) -> list[int]:
        return [loop for loop in self.rows if loop not in self.batch]

    @property
    def changes_scores(self) -> bool:
        """Whether the body does more than pass its argument on."""
        block = self.body.block
        return len(block.ops) > 1 or block.last_op is None or block.last_op.operands[0] is not block.args[0]

    def verify_(self) -> None:
        LinalgExtOp.verify_(self)
        maps, count = [indexing.data for indexing in self.indexing_maps], len(self.operands)
        require(len(maps) == count, "expected {} indexing maps, one for each operand", count)
        require(
            all(m.is_projected_permutation() and m.num_dims == maps[0].num_dims for m in maps),
            "indexing maps must be projected permutations of the same loops",
        )
        require(isinstance(self.operands[SCALE].type, AnyFloat), "the scale must be a floating-point scalar")
        for number, operand in enumerate(self.operands):
            self.verify_arrays(*[operand] * (number != SCALE))
            self.verify_shape(
                f"operand #{number}", operand, [self.loop_sizes[n] for n in self.loops_of(number)]
            )
            kinds = (AnyFloat, IntegerType) if number == MASK and self.mask else AnyFloat
            require(
                isinstance(operand_element(operand), kinds), "operand #{} has the wrong element type", number
            )
        require(
            len(self._loops_in(QUERY, KEY, VALUE)) == maps[0].num_dims,
            "each loop must index the query, the key or the value",
        )
        require(self.keys, "expected a loop that indexes the value but not the output")
        require(
            set(self.keys) <= set(self.loops_of(KEY)) - set(self.loops_of(QUERY)),
            "a loop that indexes the value but not the output must index the key, and not the query",
        )
        require(
            self.mask is None or not set(self.features) & set(self.loops_of(MASK)),
            "the mask cannot depend on a loop along which the query and the key are multiplied",
        )
        types = self.body.block.arg_types
        require(
            len(types) == 1 and isinstance(types[0], AnyFloat), "the body must take one floating-point score"
        )
        self.verify_body(types, types[0])
        for op in self.body.block.ops:
            if isinstance(op, IndexOp):
                require(op.dimension in (*self.rows, *self.keys), "the scores have no loop {}", op.dimension)


@op_definition
class AttentionOp(_AttentionLike):
    name = "iree_linalg_ext.attention"


@op_definition
class OnlineAttentionOp(_AttentionLike):
    """Adds more keys to an unfinished attention. The outputs: its total, and each row's maximum and sum."""

    name = "iree_linalg_ext.online_attention"
    OUTPUTS: ClassVar = 3

    @property
    def is_base_2(self) -> bool:
        """Whether scores, and so the maximum and what the body sees, are multiplied by log2(e)."""
        config = self.decomposition_config
        return config is None or config.data.get("use_exp2") != BoolAttr.from_bool(False)

    def reads(self, number: int) -> bool:
        return True

    def verify_(self) -> None:
        _AttentionLike.verify_(self)
        for number in -2, -1:
            is_per_row = set(self.loops_of(number)) == set(self.rows)
            require(is_per_row, "the maximum and the sum must have one element for each row of scores")


@op_definition
class IndexOp(IRDLOperation):
    """The current iteration of one loop of the enclosing attention, or where a custom_op's tile starts."""

    name = "iree_linalg_ext.index"
    dim = prop_def(IntegerAttr[I64])
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$dim attr-dict `:` type($result)"

    @property
    def dimension(self) -> int:
        return self.dim.value.data

    def verify_(self) -> None:
        parent = self.parent_op()
        if isinstance(parent, CustomOp):
            require(0 <= self.dimension < len(parent.iterator_types), "there is no loop {}", self.dimension)
        else:
            require(
                isinstance(parent, _AttentionLike), "must be directly inside an attention op or a custom_op"
            )
