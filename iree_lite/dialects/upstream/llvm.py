"""The part of MLIR's LLVM dialect that we emit, as one table of ops.

Descriptors never exist at run time, so there are no struct types; f16 and bf16 values are i16.
"""

from typing import Any, ClassVar, Self, cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, IntAttr, IntegerAttr, NoneAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Dialect, Operation, OpTraits, ParametrizedAttribute, Region, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, OpTrait, Pure

from iree_lite.dialects.upstream import func
from iree_lite.dialects.upstream.common import require
from iree_lite.dialects.upstream.inline_asm import InlineAsmOp
from iree_lite.dialects.upstream.llvm_syntax import (  # noqa: F401
    DYNAMIC_OFFSET,
    PREDICATES,
    FastMathAttr,
    LinkageAttr,
    parse_op,
    print_op,
    tokens,
)

EXTERNAL, INTERNAL = LinkageAttr(("external",)), LinkageAttr(("internal",))


@irdl_attr_definition
class PointerType(ParametrizedAttribute, TypeAttribute):
    name = "llvm.ptr"


PTR = PointerType()


def _parse_inner_type(parser: AttrParser) -> Attribute:
    if parser.parse_optional_keyword("ptr"):
        return PTR
    return NoneAttr() if parser.parse_optional_keyword("void") else parser.parse_type()


def _inner_type(type: Attribute) -> str:
    return "void" if isinstance(type, NoneAttr) else str(type).removeprefix("!llvm.")


@irdl_attr_definition
class ArrayType(ParametrizedAttribute, TypeAttribute):
    name = "llvm.array"

    size: IntAttr
    element: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        with parser.in_angle_brackets():
            size = parser.parse_integer()
            parser.parse_shape_delimiter()
            return [IntAttr(size), _parse_inner_type(parser)]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.size.data} x {_inner_type(self.element)}>")


@irdl_attr_definition
class FunctionType(ParametrizedAttribute, TypeAttribute):
    name = "llvm.func"

    inputs: ArrayAttr[Attribute]
    output: Attribute
    """`NoneAttr` for void."""

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        with parser.in_angle_brackets():
            output = _parse_inner_type(parser)
            inputs = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: _parse_inner_type(parser)
            )
            return [ArrayAttr(inputs), output]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{_inner_type(self.output)} ({', '.join(map(_inner_type, self.inputs))})>")


def symbol_name(op: Operation) -> str:
    return cast(StringAttr, op.properties["sym_name"]).data


def is_declaration(op: Operation) -> bool:
    return isinstance(op, FuncOp) and not op.regions[0].blocks


def is_exported(op: Operation) -> bool:
    return op.properties.get("linkage", EXTERNAL) == EXTERNAL


# Properties that say nothing which the translation has to obey, or that it reads without a template.
_OTHER_PROPERTIES = (
    *("fastmathFlags", "overflowFlags", "noWrapFlags", "operandSegmentSizes", "op_bundle_sizes"),
    *("is_zero_poison", "rw", "hint", "cache"),
)


_OPTIONAL = ("branch_weights", "fastmathFlags", "nontemporal")


class LLVMOp(Operation):
    template: ClassVar[list[str]] = []

    def verify_(self) -> None:
        named = [token[1:] for token in self.template if token[0] == "$"]
        for name in named:
            require(name in self.properties or name in _OPTIONAL, "needs '{}'", name)
        for name, value in self.properties.items():
            is_default = isinstance(value, IntegerAttr) and not value.value.data
            require(is_default or name in named or name in _OTHER_PROPERTIES, "cannot have '{}'", name)
        operands = [token for token in self.template if token[0] == "%"]
        is_variadic = "%*" in operands or "rawConstantIndices" in named or not operands
        require(len(self.operands) == len(operands) or is_variadic, "needs {} operands", len(operands))
        require(len(self.successors) == self.template.count("^"), "has the wrong number of successors")
        if self.name == "llvm.br":
            require(
                self.operand_types == self.successors[0].arg_types, "does not match its target's arguments"
            )


def _verify_symbol(op: Operation, *known: str) -> None:
    """A function or a global may only have the properties that the translation obeys."""
    require(op.properties.get("linkage", EXTERNAL) in (EXTERNAL, INTERNAL), "must be external or internal")
    for name, value in op.properties.items():
        is_default = isinstance(value, IntegerAttr) and not value.value.data
        require(
            is_default or name in ("sym_name", "sym_visibility", "linkage", *known), "cannot have '{}'", name
        )


class FuncOp(LLVMOp):
    name = "llvm.func"
    traits = OpTraits(lambda: (IsolatedFromAbove(),))

    def verify_(self) -> None:
        _verify_symbol(self, "function_type", "arg_attrs", "res_attrs")
        type, entry = self.properties["function_type"], self.regions[0].first_block
        require(isinstance(type, FunctionType) and symbol_name(self), "needs a name and an !llvm.func type")
        require(
            entry is None or entry.arg_types == cast(FunctionType, type).inputs.data,
            "does not match its type",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        linkage = {"linkage": INTERNAL} if parser.parse_optional_keyword("internal") else {}
        parsed = func.FuncOp.parse(parser)
        output, *others = parsed.function_type.outputs.data or [NoneAttr()]
        if others:
            parser.raise_error("an 'llvm.func' has at most one result")
        properties = (
            parsed.properties | linkage | {"function_type": FunctionType(parsed.function_type.inputs, output)}
        )
        return cls.create(
            properties=properties, attributes=parsed.attributes, regions=[parsed.detach_region(0)]
        )

    def print(self, printer: Printer) -> None:
        properties, entry = cast(Any, self.properties), self.regions[0].first_block
        type = properties["function_type"]
        printer.print_string(" " if is_exported(self) else " internal ")
        printer.print_symbol_name(symbol_name(self))
        func.print_signature_part(
            printer, entry.args if entry else (), type.inputs.data, properties.get("arg_attrs")
        )
        if "res_attrs" in properties:
            printer.print_string(" -> ")
            func.print_signature_part(printer, (), [type.output], properties["res_attrs"])
        elif not isinstance(type.output, NoneAttr):
            printer.print_string(f" -> {type.output}")
        printer.print_op_attributes(self.attributes, print_keyword=True)
        if entry:
            printer.print_string(" ")
            printer.print_region(self.regions[0], print_entry_block_args=False)


class GlobalOp(LLVMOp):
    """An array of dense elements that only this module sees."""

    name = "llvm.mlir.global"
    traits = OpTraits(tuple)

    def verify_(self) -> None:
        _verify_symbol(self, "global_type", "value", "alignment", "constant")
        is_dense = isinstance(self.properties.get("value"), builtin.DenseIntOrFPElementsAttr)
        require(
            is_dense and symbol_name(self) and not is_exported(self), "must be internal, with a dense value"
        )
        require(
            "alignment" in self.properties and "global_type" in self.properties,
            "needs an alignment and a type",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_keyword("internal")
        properties: dict[str, Attribute] = (
            {"constant": UnitAttr()} if parser.parse_optional_keyword("constant") else {}
        )
        properties |= {"linkage": INTERNAL, "sym_name": parser.parse_symbol_name()}
        with parser.in_parens():
            properties["value"] = parser.parse_attribute()
        properties |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.create(properties=properties | {"global_type": parser.parse_type()}, regions=[Region()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" internal constant " if "constant" in self.properties else " internal ")
        printer.print_symbol_name(symbol_name(self))
        with printer.in_parens():
            printer.print_attribute(self.properties["value"])
        printer.print_op_attributes({"alignment": self.properties["alignment"]})
        printer.print_string(f" : {self.properties['global_type']}")


BINARY = (
    *("add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor", "shl", "lshr", "ashr"),
    *("fadd", "fsub", "fmul", "fdiv"),
)
CASTS = (
    *("trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp"),
    *("bitcast", "ptrtoint"),
)
INTRINSICS = (
    *("smin", "smax", "umin", "umax", "ctpop", "minimum", "maximum", "minnum", "maxnum"),
    *("fabs", "copysign", "sqrt", "fma", "floor", "ceil", "trunc", "round", "roundeven"),
)
"""Those whose operands and result have one type."""

# Each op's template, or None for one that has only the generic form.
_PURE = {
    **dict.fromkeys(BINARY, " %0, %1$fastmathFlags : r"),
    **dict.fromkeys(CASTS, " %0 : t0 to r"),
    **{f"intr.{name}": "(%*) : (t*) -> r" for name in INTRINSICS},
    **dict.fromkeys(("icmp", "fcmp"), " $predicate %0, %1 : t0"),
    **dict.fromkeys(("intr.ctlz", "intr.cttz")),
    "mlir.constant": "($value) : r",
    "mlir.zero": " : r",
    "mlir.addressof": " $global_name : r",
    "fneg": " %0 : r",
    "select": " %0, %1, %2 : t0, r",
    "getelementptr": " %0[$rawConstantIndices] : (t*) -> r, $elem_type",
    "extractelement": " %0[%1 : t1] : t0",
    "insertelement": " %1, %0[%2 : t2] : r",
    "shufflevector": " %0, %1 $mask : t0",
}
_WITH_EFFECTS = {
    **dict.fromkeys(
        ("intr.masked.load", "intr.masked.gather"), "(%0, %1, %2), alignment($alignment) : (t*) -> r"
    ),
    **dict.fromkeys(
        ("intr.masked.store", "intr.masked.scatter"), "(%0, %1, %2), alignment($alignment) : t0, t2 into t1"
    ),
    "alloca": " %0 x $elem_type {alignment = $alignment : i64} : (t0) -> r",
    "load": " %0 <alignment = $alignment> : t0 -> r",
    "store": " %0, %1 <alignment = $alignment$nontemporal> : t0, t1",
    "call": " $callee(%*) : (t*) -> r",
    "call_intrinsic": " $intrin(%*) : (t*) -> r",
    "intr.prefetch": None,
    "intr.trap": "",
}
_TERMINATORS = {"br": " ^", "cond_br": " %0$branch_weights, ^, ^", "return": "", "unreachable": ""}


def _define(name: str, template: str | None, *traits: OpTrait) -> type[LLVMOp]:
    members = {"name": f"llvm.{name}", "traits": OpTraits(lambda: traits)}
    if template is not None:
        members |= {"template": tokens(template), "parse": classmethod(parse_op), "print": print_op}
    return cast(type[LLVMOp], type(name, (LLVMOp,), members))


OPS = {
    **{name: _define(name, template, Pure()) for name, template in _PURE.items()},
    **{name: _define(name, template) for name, template in _WITH_EFFECTS.items()},
    **{name: _define(name, template, IsTerminator()) for name, template in _TERMINATORS.items()},
}
"""The ops inside functions, by their names without `llvm.`."""

LLVM = Dialect(
    "llvm",
    [FuncOp, GlobalOp, InlineAsmOp, *OPS.values()],
    [PointerType, ArrayType, FunctionType, FastMathAttr, LinkageAttr],
)
