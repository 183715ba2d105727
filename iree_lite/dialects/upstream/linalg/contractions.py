"""Contractions, convolutions and poolings: two inputs folded into one output.

Each is described as for einsum, with its loops first: "mnk: mk kn mn". In a convolution or a pooling,
a capital letter is the loop over the window of the axis with that letter. So in "wW: w W w", the
image is read at w * stride + W * dilation.
"""

from collections.abc import Mapping
from functools import cache
from typing import ClassVar

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DenseIntOrFPElementsAttr, i64
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import opt_prop_def

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import require
from iree_lite.dialects.upstream.linalg import scalars
from iree_lite.dialects.upstream.linalg.named import NamedOp, TypeFnAttr, is_unsigned, projection


@cache
def signature_maps(
    signature: str, strides: tuple[int, ...] = (), dilations: tuple[int, ...] = ()
) -> tuple[AffineMap, ...]:
    loops, *operands = signature.replace(":", "").split(" ")
    first, *others = (projection(len(loops), map(loops.index, axes)) for axes in operands)
    indices = list(first.results)
    for window, stride, dilation in zip(filter(str.isupper, loops), strides, dilations):
        axis = operands[0].index(window.lower())
        indices[axis] = indices[axis] * stride + AffineDimExpr(loops.index(window)) * dilation
    return AffineMap(len(loops), 0, tuple(indices)), *others


def _multiply_add(block: Block, unsigned: bool) -> SSAValue:
    """Two more inputs, if there are any, are the zero points of the factors."""
    *inputs, total = block.args
    factors = []
    for pair in (inputs[0::2], inputs[1::2]):
        terms = [scalars.convert(block, term, total.type, unsigned) for term in pair]
        factors.append(scalars.apply(block, "sub", *terms) if len(terms) > 1 else terms[0])
    return scalars.apply(block, "add", total, scalars.apply(block, "mul", *factors))


@op_definition
class ContractionOp(NamedOp):
    """output += first * second, both cast to the output's element type."""

    name = "linalg.contraction"
    INPUT_COUNTS: ClassVar = (2,)
    SIGNATURE: ClassVar[str] = ""
    TAKES_MAPS: ClassVar[bool] = False
    """Whether `indexing_maps` and `cast` may be given."""

    cast = opt_prop_def(TypeFnAttr)
    indexing_maps = opt_prop_def(ArrayAttr[AffineMapAttr])

    @classmethod
    def compute(cls, block: Block, properties: Mapping[str, Attribute]) -> SSAValue:
        return _multiply_add(block, is_unsigned(properties))

    @property
    def default_maps(self) -> tuple[AffineMap, ...]:
        return signature_maps(self.SIGNATURE) if self.SIGNATURE else ()

    def verify_properties(self) -> None:
        require(
            self.TAKES_MAPS or (self.indexing_maps is None and self.cast is None),
            "takes neither indexing_maps nor cast",
        )
        maps = self.maps
        require(len(maps) == 3, "expected 3 indexing maps, one for each operand")
        require(
            all(m.is_projected_permutation() for m in maps), "indexing maps must be projected permutations"
        )
        first, second, output = (m.used_dims() for m in maps)
        if not self.SIGNATURE:
            require(bool((first & second) - output), "expected a loop that contracts the two inputs")
            require(first ^ second <= output, "a loop that indexes only one input must index the output")
            return
        defaults = [m.used_dims() for m in self.default_maps]
        require(
            first <= defaults[0] and second <= defaults[1] and output == defaults[2],
            "indexing maps may only transpose the operands and broadcast the inputs",
        )


class ContractOp(ContractionOp):
    name = "linalg.contract"
    TAKES_MAPS = True


class MatmulOp(ContractionOp):
    name = "linalg.matmul"
    SIGNATURE = "mnk: mk kn mn"
    TAKES_MAPS = True


class BatchMatmulOp(ContractionOp):
    name = "linalg.batch_matmul"
    SIGNATURE = "bmnk: bmk bkn bmn"
    TAKES_MAPS = True


@op_definition
class WindowedOp(NamedOp):
    """An op that slides a window, its second input, over an image, its first."""

    name = "linalg.windowed"
    INPUT_COUNTS: ClassVar = (2,)
    SIGNATURE: ClassVar[str] = ""

    strides_attr = opt_prop_def(DenseIntOrFPElementsAttr, prop_name="strides")
    dilations_attr = opt_prop_def(DenseIntOrFPElementsAttr, prop_name="dilations")

    @property
    def window_rank(self) -> int:
        return sum(map(str.isupper, self.SIGNATURE.partition(":")[0]))

    def _steps(self, given: DenseIntOrFPElementsAttr | None) -> tuple[int, ...]:
        return (
            (1,) * self.window_rank
            if given is None
            else tuple(step for step in given.get_values() if isinstance(step, int))
        )

    @property
    def strides(self) -> tuple[int, ...]:
        return self._steps(self.strides_attr)

    @property
    def dilations(self) -> tuple[int, ...]:
        return self._steps(self.dilations_attr)

    @property
    def default_maps(self) -> tuple[AffineMap, ...]:
        return signature_maps(self.SIGNATURE, self.strides, self.dilations)

    def verify_properties(self) -> None:
        has_layout = len(self.SIGNATURE.partition(":")[0]) > 2 * self.window_rank
        for given in self.strides_attr, self.dilations_attr:
            if given is not None:
                require(has_layout, "takes neither strides nor dilations")
                require(
                    given.get_element_type() == i64 and tuple(given.get_shape()) == (self.window_rank,),
                    f"strides and dilations must each hold {self.window_rank} value(s) of type i64",
                )
                require(min(self._steps(given)) > 0, "strides and dilations must be positive")


class ConvolutionOp(WindowedOp):
    @classmethod
    def compute(cls, block: Block, properties: Mapping[str, Attribute]) -> SSAValue:
        return _multiply_add(block, unsigned=False)


@op_definition
class QuantizedMatmulOp(NamedOp):
    """output += (first - its zero point) * (second - its zero point)."""

    name = "linalg.quantized"
    SIGNATURE: ClassVar[str] = ""

    @classmethod
    def compute(cls, block: Block, properties: Mapping[str, Attribute]) -> SSAValue:
        return _multiply_add(block, unsigned=False)

    @property
    def default_maps(self) -> tuple[AffineMap, ...]:
        return signature_maps(self.SIGNATURE)


class PoolingOp(WindowedOp):
    """The window gives only a shape: its elements are never read."""

    COMBINER: ClassVar[str]

    @classmethod
    def compute(cls, block: Block, properties: Mapping[str, Attribute]) -> SSAValue:
        element, _, total = block.args
        element = scalars.convert(block, element, total.type, cls.COMBINER.endswith("unsigned"))
        return scalars.apply(block, cls.COMBINER, total, element)


_CONTRACTIONS = {
    "dot": "k: k k ",
    "matvec": "mk: mk k m",
    "vecmat": "nk: k kn n",
    "batch_matvec": "bmk: bmk bk bm",
    "batch_vecmat": "bnk: bk bkn bn",
    "mmt4d": "mnkxyz: mkxz nkyz mnxy",
    "batch_mmt4d": "bmnkxyz: bmkxz bnkyz bmnxy",
}
_CONVOLUTIONS = {
    "conv_1d": "wW: w W w",
    "conv_1d_ncw_fcw": "nfwcW: ncw fcW nfw",
    "conv_1d_nwc_wcf": "nwfWc: nwc Wcf nwf",
    "conv_2d": "hwHW: hw HW hw",
    "conv_2d_nchw_fchw": "nfhwcHW: nchw fcHW nfhw",
    "conv_2d_nhwc_fhwc": "nhwfHWc: nhwc fHWc nhwf",
    "conv_2d_nhwc_hwcf": "nhwfHWc: nhwc HWcf nhwf",
    "conv_2d_ngchw_fgchw": "ngfhwcHW: ngchw fgcHW ngfhw",
    "conv_2d_ngchw_gfchw": "ngfhwcHW: ngchw gfcHW ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgfHWc: nhwgc gfHWc nhwgf",
    "conv_3d": "dhwDHW: dhw DHW dhw",
    "conv_3d_ncdhw_fcdhw": "nfdhwcDHW: ncdhw fcDHW nfdhw",
    "conv_3d_ndhwc_dhwcf": "ndhwfDHWc: ndhwc DHWcf ndhwf",
    "depthwise_conv_1d_ncw_cw": "nwcW: ncw cW ncw",
    "depthwise_conv_1d_nwc_wc": "nwcW: nwc Wc nwc",
    "depthwise_conv_1d_nwc_wcm": "nwcmW: nwc Wcm nwcm",
    "depthwise_conv_2d_nchw_chw": "nhwcHW: nchw cHW nchw",
    "depthwise_conv_2d_nhwc_hwc": "nhwcHW: nhwc HWc nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nhwcmHW: nhwc HWcm nhwcm",
    "depthwise_conv_3d_ncdhw_cdhw": "ndhwDHWc: ncdhw cDHW ncdhw",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwDHWc: ndhwc DHWc ndhwc",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwmDHWc: ndhwc DHWcm ndhwcm",
}
_COMBINERS = {
    "sum": "add",
    "max": "max_signed",
    "min": "min_signed",
    "max_unsigned": "max_unsigned",
    "min_unsigned": "min_unsigned",
}
# The layout, the window, and the kinds that MLIR has for them.
_POOLINGS = (
    ("ncw", "W", ("sum", "max")),
    ("nchw", "HW", ("sum", "max")),
    ("nwc", "W", _COMBINERS),
    ("nhwc", "HW", _COMBINERS),
    ("ndhwc", "DHW", ("sum", "max", "min")),
)


def _define(base: type[NamedOp], name: str, signature: str, **constants: object) -> type[NamedOp]:
    members = {"name": f"linalg.{name}", "SIGNATURE": signature, **constants}
    return type(f"{name.title().replace('_', '')}Op", (base,), members)


_QUANTIZED_CONVOLUTIONS = (
    *(
        f"conv_2d_{layout}"
        for layout in ("nchw_fchw", "ngchw_gfchw", "nhwc_fhwc", "nhwc_hwcf", "nhwgc_gfhwc")
    ),
    *("conv_3d_ndhwc_dhwcf", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm"),
)


def _quantized(base: type[NamedOp], name: str, signature: str) -> type[NamedOp]:
    """The op with two scalar inputs more."""
    inputs, _, output = signature.rpartition(" ")
    return _define(base, name, f"{inputs}   {output}", INPUT_COUNTS=(4,))


TABLE_OPS = (
    _quantized(QuantizedMatmulOp, "quantized_matmul", MatmulOp.SIGNATURE),
    _quantized(QuantizedMatmulOp, "quantized_batch_matmul", BatchMatmulOp.SIGNATURE),
    *(_quantized(ConvolutionOp, f"{name}_q", _CONVOLUTIONS[name]) for name in _QUANTIZED_CONVOLUTIONS),
    _define(ContractionOp, "batch_reduce_matmul", "bmnk: bmk bkn mn", TAKES_MAPS=True),
    *(_define(ContractionOp, *row) for row in _CONTRACTIONS.items()),
    *(_define(ConvolutionOp, *row) for row in _CONVOLUTIONS.items()),
    *(
        _define(
            PoolingOp,
            f"pooling_{axes}_{kind}",
            f"{axes}{window}: {axes} {window} {axes}",
            COMBINER=_COMBINERS[kind],
        )
        for axes, window, kinds in _POOLINGS
        for kind in kinds
    ),
)
