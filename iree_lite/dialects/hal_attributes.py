"""The types and attributes of IREE's hal dialect."""

from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, IntegerType, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from iree_lite.dialects.common import KeywordAttr
from iree_lite.dialects.records import Clause, Record, RecordAttr, is_list_of
from iree_lite.dialects.upstream.common import require


@irdl_attr_definition
class DeviceType(ParametrizedAttribute, TypeAttribute):
    name = "hal.device"


@irdl_attr_definition
class FenceType(ParametrizedAttribute, TypeAttribute):
    name = "hal.fence"


@irdl_attr_definition
class BufferViewType(ParametrizedAttribute, TypeAttribute):
    name = "hal.buffer_view"


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    name = "hal.buffer"


@irdl_attr_definition
class ConventionAttr(KeywordAttr):
    name = "hal.abi.convention"
    KEYWORDS = ("synchronous", "coarse_fences")


@irdl_attr_definition
class DescriptorTypeAttr(KeywordAttr):
    name = "hal.descriptor_type"
    KEYWORDS = ("storage_buffer", "uniform_buffer")


@irdl_attr_definition
class PipelineBindingAttr(RecordAttr):
    """`<storage_buffer, flags>`."""

    name = "hal.pipeline.binding"
    FIELDS: ClassVar = {0: str, 1: str | StringAttr}
    REQUIRED = (0,)


@irdl_attr_definition
class InterfaceBindingAttr(RecordAttr):
    """`<set, binding>`."""

    name = "hal.interface.binding"
    FIELDS: ClassVar = {0: int, 1: int}
    REQUIRED = (0, 1)


def _is_numbered(records: Any) -> bool:
    return is_list_of(records, Record) and all(isinstance(record.get(0), int) for record in records)


@irdl_attr_definition
class PipelineLayoutAttr(RecordAttr):
    """The constants and buffers that a dispatch is given.

    IREE 3:  <constants = 2, bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, ...]>
    2024:    <push_constants = 2, sets = [<0, bindings = [<0, storage_buffer, ReadOnly>, ...]>]>
    """

    name = "hal.pipeline.layout"
    FIELDS: ClassVar = {
        "constants": int,
        "bindings": tuple,
        "flags": str | StringAttr,
        "push_constants": int,
        "sets": tuple,
    }

    @property
    def has_sets(self) -> bool:
        return self.data.get("sets") is not None

    @property
    def constant_count(self) -> int:
        return self.data.get("push_constants" if self.has_sets else "constants", 0)

    @property
    def slots(self) -> list[tuple[int, int]]:
        """The set and the number of each binding, in the order of the array that a dispatch receives."""
        if not self.has_sets:
            return [(0, number) for number in range(len(self.data.get("bindings")))]
        return [
            (group.get(0), binding.get(0))
            for group in self.data.get("sets")
            for binding in group.get("bindings")
        ]

    def verify(self) -> None:
        super().verify()
        if self.has_sets:
            sets = self.data.get("sets")
            valid = _is_numbered(sets) and all(_is_numbered(group.get("bindings")) for group in sets)
        else:
            valid = is_list_of(self.data.get("bindings"), PipelineBindingAttr | Record)
        require(valid, f"#{self.name} must list its bindings, or its sets of bindings")


@irdl_attr_definition
class ExecutableTargetAttr(RecordAttr):
    """`<"backend", "format", {configuration}>`."""

    name = "hal.executable.target"
    FIELDS: ClassVar = {0: StringAttr, 1: StringAttr, 2: DictionaryAttr}
    REQUIRED = (0, 1)

    @property
    def cpu(self) -> str | None:
        cpu = self.data.get(2, DictionaryAttr({})).data.get("cpu")
        return cpu.data or None if isinstance(cpu, StringAttr) else None


@irdl_attr_definition
class ExecutableObjectAttr(RecordAttr):
    """`<{path = ..., data = ...}>`."""

    name = "hal.executable.object"
    FIELDS: ClassVar = {0: DictionaryAttr}
    REQUIRED = (0,)


@irdl_attr_definition
class DeviceAffinityAttr(RecordAttr):
    name = "hal.device.affinity"
    FIELDS: ClassVar = {0: SymbolRefAttr, 1: tuple}
    REQUIRED = (0,)


@irdl_attr_definition
class DevicePromiseAttr(RecordAttr):
    name = "hal.device.promise"
    FIELDS: ClassVar = DeviceAffinityAttr.FIELDS
    REQUIRED = (0,)


@irdl_attr_definition
class DeviceTargetAttr(RecordAttr):
    """`<"device", {configuration}, [executable targets]> : !hal.device`."""

    name = "hal.device.target"
    FIELDS: ClassVar = {0: StringAttr, 1: DictionaryAttr | tuple, 2: tuple}
    REQUIRED = (0,)

    def get_type(self) -> Attribute:
        return DeviceType()

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Record:
        record = super().parse_parameter(parser)
        if parser.parse_optional_punctuation(":") and parser.parse_type() != DeviceType():
            parser.raise_error("expected !hal.device")
        return record

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"{self.data} : {DeviceType()}")


def flags_clause(names: Sequence[str], kind: IntegerType) -> Clause:
    """`flags(A)` or `flags("A|B")`, kept as a mask in which bit i stands for names[i]."""

    def parse(parser: AttrParser) -> Attribute:
        given = set(parser.parse_identifier_or_str_literal().split("|")) - {"None"}
        if not given <= set(names):
            parser.raise_error(f"expected flags out of {', '.join(['None', *names])}")
        return IntegerAttr(sum(1 << names.index(name) for name in given), kind)

    def spell(mask: IntegerAttr) -> str:
        given = [name for bit, name in enumerate(names) if mask.value.data >> bit & 1]
        return given[0] if len(given) == 1 else f'"{"|".join(given) or "None"}"'

    return Clause("flags", parse, spell)


ATTRIBUTES = (
    *(DeviceType, FenceType, BufferType, BufferViewType, ConventionAttr),
    *(DeviceAffinityAttr, DevicePromiseAttr, DeviceTargetAttr),
    *(DescriptorTypeAttr, PipelineBindingAttr, InterfaceBindingAttr, PipelineLayoutAttr),
    *(ExecutableTargetAttr, ExecutableObjectAttr),
)
