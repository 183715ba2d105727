"""IREE's linalg extensions: ops on whole tensors that are not one perfect loop nest."""

from xdsl.ir import Dialect

from iree_lite.dialects.linalg_ext.attention import AttentionOp, IndexOp, OnlineAttentionOp
from iree_lite.dialects.linalg_ext.base import LinalgExtOp, YieldOp
from iree_lite.dialects.linalg_ext.composite import CustomOp, ExpReductionOp, GroupMatmulOp, IteratorTypeAttr
from iree_lite.dialects.linalg_ext.fft import FftOp
from iree_lite.dialects.linalg_ext.im2col import Im2colOp
from iree_lite.dialects.linalg_ext.indexed import GatherOp, IndexedOp, ScatterOp
from iree_lite.dialects.linalg_ext.mapped import MapLoadOp, MappedOp, MapStoreOp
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

LinalgExt = Dialect(
    "iree_linalg_ext",
    [
        *(WinogradInputOp, WinogradFilterOp, WinogradOutputOp),
        *(AttentionOp, GatherOp, ScatterOp, ScanOp, SortOp, TopkOp, ArgCompareOp, IndexOp, YieldOp),
        *(OnlineAttentionOp, ExpReductionOp, TopkV2Op, FftOp, Im2colOp, MapLoadOp, MapStoreOp),
        *(CustomOp, GroupMatmulOp),
    ],
    [IteratorTypeAttr],
)
