"""IREE's linalg extensions: ops on whole tensors that are not one perfect loop nest."""

from typing import ClassVar

from xdsl.ir import Dialect
from xdsl.irdl import irdl_attr_definition

from iree_lite.dialects.linalg_ext.attention import AttentionOp, IndexOp, OnlineAttentionOp
from iree_lite.dialects.linalg_ext.base import LinalgExtOp, YieldOp
from iree_lite.dialects.linalg_ext.composite import (
    CustomOp,
    ExpReductionOp,
    GroupMatmulOp,
    GroupMmt4dOp,
    IteratorTypeAttr,
)
from iree_lite.dialects.linalg_ext.fft import FftOp
from iree_lite.dialects.linalg_ext.im2col import Im2colOp
from iree_lite.dialects.linalg_ext.indexed import GatherOp, IndexedOp, ScatterOp
from iree_lite.dialects.linalg_ext.mapped import MapLoadOp, MappedOp, MapStoreOp
from iree_lite.dialects.linalg_ext.quantization import DequantizeAffineOp, QuantizationOp, QuantizeAffineOp
from iree_lite.dialects.linalg_ext.rows import ArgCompareOp, RowOp, ScanOp, SortOp, TopkOp, TopkV2Op
from iree_lite.dialects.linalg_ext.winograd import (
    INPUT_TILE,
    KERNEL,
    OUTPUT_TILE,
    WinogradFilterOp,
    WinogradInputOp,
    WinogradOp,
    WinogradOutputOp,
)
from iree_lite.dialects.records import RecordAttr


@irdl_attr_definition
class SplitReductionMappingAttr(RecordAttr):
    """`<N>` in the mapping of an scf.forall, whose trips are the parts of a reduction."""

    name = "iree_linalg_ext.split_reduction_mapping"
    FIELDS: ClassVar = {0: int}
    REQUIRED = (0,)


LinalgExt = Dialect(
    "iree_linalg_ext",
    [
        *(WinogradInputOp, WinogradFilterOp, WinogradOutputOp),
        *(AttentionOp, GatherOp, ScatterOp, ScanOp, SortOp, TopkOp, ArgCompareOp, IndexOp, YieldOp),
        *(OnlineAttentionOp, ExpReductionOp, TopkV2Op, FftOp, Im2colOp, MapLoadOp, MapStoreOp),
        *(CustomOp, GroupMatmulOp, GroupMmt4dOp, QuantizeAffineOp, DequantizeAffineOp),
    ],
    [IteratorTypeAttr, SplitReductionMappingAttr],
)
