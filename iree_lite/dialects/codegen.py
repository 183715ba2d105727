"""The attributes in which IREE records how to compile a dispatch: `iree_codegen` and `iree_cpu`."""

from typing import ClassVar

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Attribute, Data, Dialect, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from iree_lite.dialects.records import Record, RecordAttr, Value
from iree_lite.dialects.upstream.common import require


def _verify_tile_sizes(sizes: Value) -> None:
    require(
        isinstance(sizes, tuple) and all(isinstance(size, int) and size >= 0 for size in sizes),
        "each level of a lowering_config must be a list of tile sizes, none of them negative",
    )


@irdl_attr_definition
class LoweringConfigAttr(RecordAttr):
    """`<tile_sizes = [[...], ...]>`: a size for each loop, level by level. 0 leaves a loop whole."""

    name = "iree_codegen.lowering_config"
    FIELDS: ClassVar = {"tile_sizes": tuple, "native_vector_size": tuple}
    REQUIRED = ("tile_sizes",)

    @property
    def levels(self) -> tuple[tuple[int, ...], ...]:
        return self.data.get("tile_sizes")

    def verify(self) -> None:
        super().verify()
        for sizes in self.levels:
            _verify_tile_sizes(sizes)


@irdl_attr_definition
class CPULoweringConfigAttr(RecordAttr):
    """`<distribution = [...], vector_common_parallel = [...], ...>`: the same, with named levels."""

    name = "iree_cpu.lowering_config"
    FIELDS: ClassVar = dict.fromkeys(
        (
            *("distribution", "cache_parallel", "cache_reduction"),
            *("vector_common_parallel", "vector_reduction", "vector_inner_parallel"),
        ),
        tuple,
    )

    @property
    def levels(self) -> dict[str, tuple[int, ...]]:
        return {key: self.data.get(key) for key, _ in self.data.fields if key}

    def verify(self) -> None:
        super().verify()
        for sizes in self.levels.values():
            _verify_tile_sizes(sizes)


@irdl_attr_definition
class CPUPipelineAttr(RecordAttr):
    name = "iree_cpu.pipeline"
    FIELDS: ClassVar = {0: str}
    REQUIRED = (0,)


@irdl_attr_definition
class CPUEncodingResolverAttr(RecordAttr):
    name = "iree_cpu.cpu_encoding_resolver"
    FIELDS: ClassVar = {"configuration": DictionaryAttr}


@irdl_attr_definition
class TranslationInfoAttr(RecordAttr):
    """The pipeline that IREE chose: `<Name>` or `<pipeline = ...>`, then a dictionary of options."""

    name = "iree_codegen.translation_info"
    FIELDS: ClassVar = {0: str, "pipeline": str | CPUPipelineAttr, 1: DictionaryAttr}


@irdl_attr_definition
class CompilationInfoAttr(RecordAttr):
    """A user's choice of tiles and pipeline, on an op that is not yet in a dispatch."""

    name = "iree_codegen.compilation_info"
    FIELDS: ClassVar = {
        "lowering_config": LoweringConfigAttr | CPULoweringConfigAttr,
        "translation_info": TranslationInfoAttr | Record,
    }
    REQUIRED = ("lowering_config", "translation_info")

    @property
    def lowering_config(self) -> Attribute:
        return self.data.get("lowering_config")


@irdl_attr_definition
class WorkgroupMappingAttr(Data[str]):
    """`<x>`, `<y>`, `<z>` or `<z:1>`: the axis of the workgroups along which a loop of an scf.forall runs."""

    name = "iree_codegen.workgroup_mapping"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            axis = parser.parse_keyword_in(("x", "y", "z"))
            return f"{axis}:{parser.parse_integer()}" if parser.parse_optional_punctuation(":") else axis

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def why_ukernel(op: Operation) -> str | None:
    """The refusal of an op that calls or declares one of IREE's hand-written kernels, or else None."""
    name = op.properties.get("sym_name" if "hal.import.bitcode" in op.attributes else "u_kernel_fn_name")
    if name is None:
        return None
    return f"IREE's ukernel {name} is not supported; give IREE --iree-llvmcpu-enable-ukernels=none"


ATTRIBUTES = (LoweringConfigAttr, TranslationInfoAttr, CompilationInfoAttr, WorkgroupMappingAttr)
CPU = Dialect("iree_cpu", [], [CPULoweringConfigAttr, CPUPipelineAttr, CPUEncodingResolverAttr])
