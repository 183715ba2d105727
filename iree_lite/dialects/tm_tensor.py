"""torch-mlir's tm_tensor ops, which its linalg output still holds. Each is read as its LinalgExt twin."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IndexType, IntegerAttr, TensorType, f32, f64, i64
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import opt_prop_def, traits_def, var_region_def
from xdsl.parser import Parser
from xdsl.traits import IsTerminator

from iree_lite.dialects import linalg_ext
from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.records import Clause, parse_clauses
from iree_lite.dialects.upstream import arith, math, tensor
from iree_lite.dialects.upstream.common import parse_properties, require
from iree_lite.dialects.upstream.linalg.named import projection
from iree_lite.dialects.upstream.linalg.structured import maps_attr, parse_operand_group, segment_sizes

_CLAUSES = (Clause.integer("dimension", i64), Clause.boolean("inclusive"), Clause.boolean("unique_indices"))


@op_definition
class _TwinOp(linalg_ext.LinalgExtOp):
    """It is only read. All but its operands is left for the twin to verify."""

    name = "tm_tensor.twin"
    TWIN: ClassVar[type[linalg_ext.LinalgExtOp]]

    dimension = opt_prop_def()
    inclusive = opt_prop_def()
    unique_indices = opt_prop_def()
    dimension_map = opt_prop_def()
    segments = opt_prop_def(prop_name="operandSegmentSizes")
    bodies = var_region_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = parse_properties(parser)
        attributes = parser.parse_optional_attr_dict()
        properties |= parse_clauses(parser, _CLAUSES)
        operands = [*parse_operand_group(parser, "ins"), *parse_operand_group(parser, "outs")]
        body, types = parser.parse_optional_region(), list[Attribute]()
        if parser.parse_optional_punctuation("->"):
            types += parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        regions = [body] if body else []
        return cls.create(
            operands=operands,
            result_types=types,
            properties=properties,
            attributes=attributes,
            regions=regions,
        )

    def verify_(self) -> None:
        self.verify_arrays(*self.operands)

    def twin(self, operands: Sequence[SSAValue], **changes: Attribute) -> Operation:
        properties = {name: value for name, value in self.properties.items() if name != "operandSegmentSizes"}
        return self.TWIN.create(
            operands=operands,
            result_types=self.result_types,
            properties=properties | changes,
            regions=[self.detach_region(region) for region in self.regions],
        )

    def modernized(self) -> list[Operation]:
        return [self.twin(self.operands)]


class ScanOp(_TwinOp):
    name = "tm_tensor.scan"
    TWIN = linalg_ext.ScanOp


class TopkOp(_TwinOp):
    name = "tm_tensor.topk"
    TWIN = linalg_ext.TopkOp


class SortOp(_TwinOp):
    name = "tm_tensor.sort"
    TWIN = linalg_ext.SortOp

    def modernized(self) -> list[Operation]:
        return [self.twin([*self.operands] * 2, **segment_sizes(self.operands, self.operands))]


class ScatterOp(_TwinOp):
    """Its updates may also have axes for the table's indexed ones. These must be of size 1."""

    name = "tm_tensor.scatter"
    TWIN = linalg_ext.ScatterOp

    @property
    def unit_axes(self) -> int:
        updates, indices, table = map(operand_shape, self.operands)
        return len(updates) - 1 - (len(table) - indices[-1])

    def verify_(self) -> None:
        super().verify_()
        require(len(self.operands) == 3, "expected updates, indices and a table")
        updates, indices, _ = map(operand_shape, self.operands)
        require(len(indices) == 2 and indices[-1] > 0, "the indices must be rows of a static length")
        are_units = 0 <= self.unit_axes < len(updates) and set(updates[1 : 1 + self.unit_axes]) <= {1}
        require(are_units, "only supports updates of one whole slice for each index")
        require(self.results or not self.unit_axes, "only supports updates with axes of size 1 in a tensor")

    def modernized(self) -> list[Operation]:
        (updates, indices, table), ops = self.operands, list[Operation]()
        if count := self.unit_axes:
            shape = operand_shape(updates)
            groups = [range(count + 1), *([axis] for axis in range(count + 1, len(shape)))]
            reassociation = ArrayAttr(ArrayAttr(IntegerAttr(axis, i64) for axis in g) for g in groups)
            type = TensorType(operand_element(updates), [shape[0], *shape[count + 1 :]])
            ops.append(_one(tensor.CollapseShapeOp, [updates], type, reassociation=reassociation))
            updates = ops[-1].results[0]
        axes = self.dimension_map
        if axes is None:
            axes = DenseArrayBase.from_list(i64, list(range(operand_shape(indices)[1])))
        if isinstance(axes, ArrayAttr) and all(isinstance(axis, IntegerAttr) for axis in axes):
            axes = DenseArrayBase.from_list(i64, [axis.value.data for axis in axes])
        return [*ops, self.twin([updates, indices, table], dimension_map=axes)]


class AttentionOp(_TwinOp):
    """All operands have the same batch axes first. The scale is 1 / sqrt(features)."""

    name = "tm_tensor.attention"
    TWIN = linalg_ext.AttentionOp

    def verify_(self) -> None:
        super().verify_()
        is_whole = len(self.operands) in (4, 5) and len(self.results) == 1 and not self.regions
        require(is_whole, "expected tensors: a query, a key, a value, perhaps a mask, and an output")
        require(len(operand_shape(self.operands[0])) >= 2, "the query must have at least two axes")

    def modernized(self) -> list[Operation]:
        query, key, value, *others = self.operands
        batch = len(operand_shape(query)) - 2
        row, column, feature, key_loop = range(batch, batch + 4)
        layouts = [(row, feature), (key_loop, feature), (key_loop, column)]
        layouts += [*[(row, key_loop)] * (len(others) - 1), (row, column)]
        maps = [projection(batch + 4, [*range(batch), *layout]) for layout in layouts]
        maps.insert(3, AffineMap(batch + 4, 0, ()))

        wide = f64 if operand_element(query) == f64 else f32
        axis = arith.ConstantOp(IntegerAttr(batch + 1, IndexType()))
        features = _one(tensor.DimOp, [query, axis.result], IndexType())
        count = arith.IndexCastOp(features, i64)
        real = arith.SIToFPOp(count, wide)
        scale = _one(math.RsqrtOp, real.results, wide)

        body = Block(arg_types=[wide])
        body.add_op(linalg_ext.YieldOp(*body.args))
        self.add_region(Region(body))
        twin = self.twin([query, key, value, scale.results[0], *others], indexing_maps=maps_attr(maps))
        return [axis, features, count, real, scale, twin]


def _one(
    cls: type[Operation], operands: Sequence[SSAValue], type: Attribute, **properties: Attribute
) -> Operation:
    return cls.create(operands=operands, result_types=[type], properties=properties)


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "tm_tensor.yield"
    traits = traits_def(IsTerminator())

    def modernized(self) -> list[Operation]:
        return [linalg_ext.YieldOp(*self.operands)]


TMTensor = Dialect("tm_tensor", [ScanOp, TopkOp, SortOp, ScatterOp, AttentionOp, YieldOp])
