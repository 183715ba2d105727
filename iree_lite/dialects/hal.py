"""IREE's hal dialect: executables, and the ops by which a dispatch gets its buffers and constants."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    I32,
    ArrayAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    i32,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Dialect, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from iree_lite.dialects import executables, hal_host, hal_workgroups
from iree_lite.dialects.common import SEGMENTS, with_dims
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.dispatch_tensors import DispatchTensorType, verify_dynamic_dims
from iree_lite.dialects.executables import parse_keyword_attributes
from iree_lite.dialects.hal_attributes import (
    ATTRIBUTES,
    DescriptorTypeAttr,
    ExecutableObjectAttr,
    ExecutableTargetAttr,
    PipelineLayoutAttr,
    flags_clause,
)
from iree_lite.dialects.records import Clause, parse_clauses, print_clauses
from iree_lite.dialects.upstream.common import require

_INDEX = IndexType()
_TYPE = Clause("type", lambda parser: DescriptorTypeAttr(parser.parse_identifier()), lambda kind: kind.data)


@op_definition
class ExecutableEndOp(executables.EndOp):
    name = "hal.executable_end"


@op_definition
class ExecutableOp(executables.ContainerOp):
    name = "hal.executable"
    END: ClassVar = ExecutableEndOp


@op_definition
class VariantEndOp(executables.EndOp):
    name = "hal.executable.variant_end"


@op_definition
class VariantOp(executables.ContainerOp):
    """The code of an executable for one target: its exports, and a module of their functions."""

    name = "hal.executable.variant"
    END: ClassVar = VariantEndOp
    CLAUSES: ClassVar = (
        Clause.record("target", ExecutableTargetAttr),
        Clause("objects", AttrParser.parse_attribute),
    )
    target = prop_def(ExecutableTargetAttr)
    objects = opt_prop_def(ArrayAttr[ExecutableObjectAttr])

    def with_parent(self) -> ExecutableOp:
        """IREE dumps a variant on its own, but only reads one that is inside an executable."""
        body = Region(Block([self, ExecutableEndOp.create()]))
        return ExecutableOp.create(
            properties={"sym_name": self.sym_name}, regions=[body], location=self.location
        )


@op_definition
class ExportOp(executables.ExportOp):
    """The workgroup count is `count(...) -> (...) {...}` in IREE 3, and a trailing region in 2024."""

    name = "hal.executable.export"
    CLAUSES: ClassVar = (Clause.integer("ordinal", _INDEX), Clause("layout", PipelineLayoutAttr.parse_short))
    SETTINGS: ClassVar = ("workgroup_size", "subgroup_size", "workgroup_local_memory")

    count = region_def()
    condition = region_def()
    ordinal = opt_prop_def(IntegerAttr[IndexType])
    layout = prop_def(PipelineLayoutAttr)
    workgroup_size = opt_prop_def(ArrayAttr[IntegerAttr[IndexType]])
    subgroup_size = opt_prop_def(IntegerAttr[IndexType])
    workgroup_local_memory = opt_prop_def(IntegerAttr[IndexType])

    def verify_(self) -> None:
        executables.ExportOp.verify_(self)
        require(not self.condition.blocks, "an export with a condition is not supported")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = cls.parse_name(parser) | parse_clauses(parser, cls.CLAUSES)
        count = executables.parse_count(parser, "count")

        def setting() -> None:
            key = parser.parse_keyword_in(cls.SETTINGS)
            parser.parse_punctuation("=")
            number = parser.parse_optional_integer()
            properties[key] = parser.parse_attribute() if number is None else IntegerAttr(number, _INDEX)

        parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, setting)
        attributes = parse_keyword_attributes(parser)
        if not count.blocks:
            count = parser.parse_optional_region() or count
        return cls.create(properties=properties, attributes=attributes, regions=[count, Region()])

    def print(self, printer: Printer) -> None:
        self.print_name(printer)
        print_clauses(printer, self, self.CLAUSES)
        if not self.layout.has_sets:
            executables.print_count(printer, self.workgroup_count, "count")
        settings = [
            f"{key} = {value.value.data if isinstance(value, IntegerAttr) else value}"
            for key in self.SETTINGS
            if (value := self.properties.get(key)) is not None
        ]
        if settings:
            printer.print_string(f" <{', '.join(settings)}>")
        printer.print_op_attributes(self.attributes, print_keyword=True)
        if self.layout.has_sets and self.workgroup_count.blocks:
            printer.print_string(" ")
            printer.print_region(self.workgroup_count)


@op_definition
class ReturnOp(AbstractYieldOperation[Attribute]):
    name = "hal.return"
    traits = traits_def(IsTerminator(), Pure())


class InterfaceOp(IRDLOperation):
    """An op that reads what the caller passed to the dispatch."""

    layout = opt_prop_def(PipelineLayoutAttr)
    alignment = opt_prop_def(IntegerAttr[IndexType])
    traits = traits_def(Pure())

    @property
    def function(self) -> Operation:
        op: Operation = self
        while (parent := op.parent_op()) is not None and not isinstance(parent, ModuleOp):
            op = parent
        return op

    @property
    def pipeline_layout(self) -> PipelineLayoutAttr | None:
        """The op's own layout, or else that of its function's export."""
        if self.layout is not None:
            return self.layout
        name, module = self.function.properties.get("sym_name"), self.function.parent_op()
        if module is None or not isinstance(variant := module.parent_op(), VariantOp):
            return None
        export = executables.symbol_in(variant, name.data) if isinstance(name, StringAttr) else None
        return export.layout if isinstance(export, ExportOp) else None


@op_definition
class BindingSubspanOp(InterfaceOp):
    """The buffer that starts `byte_offset` bytes into a binding."""

    name = "hal.interface.binding.subspan"
    byte_offset = opt_operand_def(IndexType)
    dynamic_dims = var_operand_def(IndexType)
    set = opt_prop_def(IntegerAttr[IndexType])
    binding = prop_def(IntegerAttr[IndexType])
    descriptor_type = opt_prop_def(DescriptorTypeAttr)
    descriptor_flags = opt_prop_def(IntegerAttr[I32])
    result = result_def(DispatchTensorType | MemRefType)
    irdl_options = SEGMENTS
    assembly_format = (
        "custom<Layout>($layout) (`set` `(` $set^ `)`)? `binding` `(` $binding `)`"
        " custom<Type>($descriptor_type) (`alignment` `(` $alignment^ `)`)? (`offset` `(` $byte_offset^ `)`)?"
        f" custom<Flags>($descriptor_flags) attr-dict `:` {with_dims('result', 'dynamic_dims')}"
    )
    custom_directives = (
        Clause.record("layout", PipelineLayoutAttr).directive(),
        _TYPE.directive(),
        flags_clause(("ReadOnly", "Indirect"), i32).directive(),
    )

    @property
    def slot(self) -> tuple[int, int]:
        return 0 if self.set is None else self.set.value.data, self.binding.value.data

    @property
    def is_read_only(self) -> bool:
        is_flagged = self.descriptor_flags is not None and self.descriptor_flags.value.data & 1
        return bool(is_flagged) or getattr(self.result.type, "access", "") == "readonly"

    @property
    def binding_index(self) -> int:
        """Where the binding is in the array that the dispatch receives.

        Without a layout, each earlier set ends at the last of its bindings that the function uses.
        """
        if (layout := self.pipeline_layout) is not None:
            return layout.slots.index(self.slot)
        group, binding = self.slot
        if group == 0:
            return binding
        last = dict(sorted(op.slot for op in self.function.walk() if isinstance(op, BindingSubspanOp)))
        return binding + sum(number + 1 for earlier, number in last.items() if earlier < group)

    def verify_(self) -> None:
        require(self.layout is not None or self.set is not None, "expected a layout or a set")
        verify_dynamic_dims([self.result.type], self.dynamic_dims)
        layout = self.pipeline_layout
        require(
            min(self.slot) >= 0 and (layout is None or self.slot in layout.slots),
            f"the pipeline layout has no binding {self.slot[1]}",
        )


@op_definition
class ConstantLoadOp(InterfaceOp):
    """One 32-bit push constant: `layout(...) ordinal(0)` in IREE 3, `[0]` in 2024."""

    name = "hal.interface.constant.load"
    CLAUSES: ClassVar = (Clause.record("layout", PipelineLayoutAttr), Clause.integer("ordinal", _INDEX))
    HINTS: ClassVar = (Clause.integer("alignment", _INDEX), Clause("values", AttrParser.parse_attribute))

    ordinal = prop_def(IntegerAttr[IndexType])
    values = opt_prop_def(ArrayAttr)
    result = result_def()

    @property
    def index(self) -> int:
        return self.ordinal.value.data

    def verify_(self) -> None:
        layout = self.pipeline_layout
        require(
            self.index >= 0 and (layout is None or self.index < layout.constant_count),
            f"the pipeline layout has no constant {self.index}",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = parse_clauses(parser, cls.CLAUSES)
        if not properties:
            with parser.in_square_brackets():
                properties["ordinal"] = IntegerAttr(parser.parse_integer(), _INDEX)
        properties |= parse_clauses(parser, cls.HINTS)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.create(result_types=[parser.parse_type()], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        if self.layout is None:
            printer.print_string(f"[{self.index}]")
        else:
            print_clauses(printer, self, self.CLAUSES)
        print_clauses(printer, self, self.HINTS)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.result.type}")


HAL = Dialect(
    "hal",
    [
        *(ExecutableOp, ExecutableEndOp, VariantOp, VariantEndOp, ExportOp, ReturnOp),
        *(BindingSubspanOp, ConstantLoadOp, *hal_host.OPS, *hal_workgroups.OPS),
    ],
    [*ATTRIBUTES],
)
