"""Named ops that MLIR has dropped. Each is read as the op that replaced it."""

from typing import Any, ClassVar

from xdsl.ir import Attribute, Operation
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from iree_lite.dialects.upstream.linalg.contractions import BatchMatmulOp, MatmulOp, signature_maps
from iree_lite.dialects.upstream.linalg.named import ElementwiseKindAttr, ElementwiseOp, NamedOp
from iree_lite.dialects.upstream.linalg.structured import maps_attr

_TRANSPOSED = {
    "matmul_transpose_a": (MatmulOp, "mnk: km kn mn"),
    "matmul_transpose_b": (MatmulOp, "mnk: mk nk mn"),
    "batch_matmul_transpose_a": (BatchMatmulOp, "bmnk: bkm bkn bmn"),
    "batch_matmul_transpose_b": (BatchMatmulOp, "bmnk: bmk bnk bmn"),
}
_ELEMENTWISE = (
    *("add", "sub", "mul", "div", "div_unsigned", "max_signed", "min_signed", "powf", "select"),
    *("abs", "negf", "ceil", "floor", "round", "reciprocal", "square", "sqrt", "rsqrt"),
    *("exp", "log", "tanh", "erf"),
)


class _OutdatedOp(Operation):
    REPLACEMENT: ClassVar[type[NamedOp]]
    PROPERTIES: ClassVar[dict[str, Attribute]]
    traits = traits_def()

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        return cls.REPLACEMENT.parse_tail(parser, cls.PROPERTIES)

    def verify_(self) -> None:
        raise VerifyException(f"is only read in custom form; use {self.REPLACEMENT.name}")


def _outdated(name: str, replacement: type[NamedOp], **properties: Attribute) -> type[Operation]:
    members = {"name": f"linalg.{name}", "REPLACEMENT": replacement, "PROPERTIES": properties}
    return type(name, (_OutdatedOp,), members)


OUTDATED_OPS = (
    *(
        _outdated(name, replacement, indexing_maps=maps_attr(signature_maps(signature)))
        for name, (replacement, signature) in _TRANSPOSED.items()
    ),
    *(
        _outdated(kind.removesuffix("_signed"), ElementwiseOp, kind=ElementwiseKindAttr(kind))
        for kind in _ELEMENTWISE
    ),
)
