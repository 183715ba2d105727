"""The linalg dialect. Every op but softmax, pack, unpack and the two views is a `StructuredOp`."""

from xdsl.ir import Dialect

from iree_lite.dialects.upstream.linalg.contractions import (
    TABLE_OPS,
    BatchMatmulOp,
    ContractionOp,
    ContractOp,
    ConvolutionOp,
    MatmulOp,
    PoolingOp,
    WindowedOp,
)
from iree_lite.dialects.upstream.linalg.named import (
    BroadcastOp,
    CopyOp,
    ElementwiseKindAttr,
    ElementwiseOp,
    FillOp,
    MapOp,
    ReduceOp,
    TransposeOp,
    TypeFnAttr,
)
from iree_lite.dialects.upstream.linalg.outdated import OUTDATED_OPS
from iree_lite.dialects.upstream.linalg.packs import PackOp, RelayoutOp, UnpackOp
from iree_lite.dialects.upstream.linalg.structured import (
    DestinationOp,
    GenericOp,
    IndexOp,
    IteratorTypeAttr,
    StructuredOp,
    YieldOp,
)
from iree_lite.dialects.upstream.linalg.unstructured import RangeOp, RangeType, SliceOp, SoftmaxOp

Linalg = Dialect(
    "linalg",
    [
        *(GenericOp, IndexOp, YieldOp, SoftmaxOp, PackOp, UnpackOp, RangeOp, SliceOp),
        *(FillOp, CopyOp, ElementwiseOp, TransposeOp, BroadcastOp, ReduceOp, MapOp),
        *(MatmulOp, BatchMatmulOp, ContractOp, *TABLE_OPS, *OUTDATED_OPS),
    ],
    [IteratorTypeAttr, TypeFnAttr, ElementwiseKindAttr, RangeType],
)
