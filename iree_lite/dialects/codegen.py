"""The attributes in which IREE records how to compile a dispatch: `iree_codegen` and `iree_cpu`."""

from typing import ClassVar

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Dialect
from xdsl.irdl import irdl_attr_definition

from iree_lite.dialects.records import RecordAttr, Value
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


Codegen = Dialect("iree_codegen", [], [LoweringConfigAttr, TranslationInfoAttr])
CPU = Dialect("iree_cpu", [], [CPULoweringConfigAttr, CPUPipelineAttr, CPUEncodingResolverAttr])
