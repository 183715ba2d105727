"""The LLVM dialect as LLVM IR text."""

import re
import struct
from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerType,
    NoneAttr,
    VectorType,
)
from xdsl.ir import Block, Operation, SSAValue

from iree_lite.backend.join import Constant
from iree_lite.backend.line_tables import LineTables
from iree_lite.backend.masks import accesses_to_outline
from iree_lite.backend.units import Unit, not_llvm
from iree_lite.dialects.upstream import llvm
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.splats import dense_bytes
from iree_lite.target.dots import DOTS, NIBBLE_INSTRUCTIONS
from iree_lite.target.machines import Options, Target

# `{0}` is an operand with its type and `{v0}` without; `{r}` is the result's type. Other fields are
# in `_Function.field`.
_TEMPLATES = {
    **{name: f"{name}{{flags}} {{0}}, {{v1}}" for name in llvm.BINARY},
    **{name: f"{name} {{0}} to {{r}}" for name in llvm.CASTS},
    **{f"intr.{name}": f"call {{r}} @llvm.{name}({{all}})" for name in llvm.INTRINSICS},
    **{f"intr.{name}": f"call {{r}} @llvm.{name}({{0}}, i1 false)" for name in ("ctlz", "cttz")},
    **{name: f"{name} {{all}}" for name in ("fneg", "select", "extractelement", "insertelement")},
    "icmp": "icmp {predicate} {0}, {v1}",
    "fcmp": "fcmp {predicate} {0}, {v1}",
    "shufflevector": "shufflevector {all}, {mask}",
    "getelementptr": "getelementptr {elem_type}, {0}, {offsets}",
    "alloca": "alloca {elem_type}, {0}, align {alignment}",
    "load": "load {r}, {0}, align {alignment}",
    "store": "store {all}, align {alignment}{nontemporal}",
    "intr.masked.load": "call {r} @llvm.masked.load(ptr align {alignment} {v0}, {1}, {2})",
    "intr.masked.store": "call void @llvm.masked.store({0}, ptr align {alignment} {v1}, {2})",
    "intr.masked.gather": "call {r} @llvm.masked.gather({t0} align {alignment} {v0}, {1}, {2})",
    "intr.masked.scatter": "call void @llvm.masked.scatter({0}, {t1} align {alignment} {v1}, {2})",
    "intr.prefetch": "call void @llvm.prefetch({0}, i32 {rw}, i32 {hint}, i32 {cache})",
    "intr.trap": "call void @llvm.trap()",
    "call": "call {r} {callee}({all})",
    "call_intrinsic": "call {r} {intrin}({all})",
    "br": "br label {b0}",
    "cond_br": "br {0}, label {b0}, label {b1}{branch_weights}",
    "return": "ret {returned}",
    "unreachable": "unreachable",
}
_PIECES = {f"llvm.{name}": re.split(r"[{}]", template) for name, template in _TEMPLATES.items()}

# LLVM aborts on an intrinsic that the CPU lacks, so each is listed with the features that bring it.
_TARGET_INTRINSICS = {
    *((f"llvm.{name}", "neon") for name in ("maximumnum", "minimumnum", "arithmetic.fence")),
    ("llvm.x86.sse.sfence", "sse2"),
    *((name, dot.feature) for dot in DOTS for name in dot.intrinsics.values()),
    *((name, feature) for feature, name in NIBBLE_INSTRUCTIONS.values()),
}
_SCALARS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double", "llvm.ptr": "ptr"}
_LARGE_BYTES = 4096
_ATTRIBUTES = 'noinline nounwind uwtable "no-builtins" "probe-stack"="inline-asm"'


def _type(type: Any) -> str:
    if isinstance(type, VectorType):
        [lanes] = type.get_shape()
        return f"<{lanes} x {_type(type.element_type)}>"
    if isinstance(type, IntegerType):
        return f"i{type.bitwidth}"
    return "void" if isinstance(type, NoneAttr) else _SCALARS[type.name]


def _float(value: float) -> str:
    return f"0x{struct.pack('>d', value).hex()}"


def _constant(op: Operation) -> str:
    value: Any = op.properties["value"]
    if not isinstance(value, DenseIntOrFPElementsAttr):
        return _float(value.value.data) if isinstance(value, FloatAttr) else str(value.value.data)
    element = _type(value.get_element_type())
    lanes = [f"{element} {_float(v) if isinstance(v, float) else v}" for v in value.get_values()]
    return f"splat ({lanes[0]})" if len(set(lanes)) == 1 else f"<{', '.join(lanes)}>"


def _global_name(symbol: str) -> str:
    return f'@"{symbol}"'


def _flags(dictionaries: Any, number: int) -> str:
    present = dictionaries.data[number].data if dictionaries else ()
    return "".join(f" {flag}" for flag in ("noalias", "signext", "zeroext") if f"llvm.{flag}" in present)


class _Function:
    def __init__(self, op: Operation, unit: Unit, target: Target, line_tables: LineTables | None) -> None:
        self.op, self.unit, self.names, self.target = op, unit, unit.names, target
        self.line_tables = line_tables
        self.blocks = [] if op in unit.callees else list(op.regions[0].blocks)
        self.labels = {block: f"b{number}" for number, block in enumerate(self.blocks)}
        self.texts: dict[SSAValue, str] = {}
        self.types: dict[int, str] = {}
        self.outlined = accesses_to_outline(self.blocks, target)
        self.helpers: dict[str, str] = {}
        """The name and the definition of each function that outlined ops call."""
        for block in self.blocks:
            for value in (*block.args, *(result for inner in block.ops for result in inner.results)):
                self.texts[value] = self._inline(value.owner) or f"%v{len(self.texts)}"

    def _inline(self, op: Any) -> str | None:
        """The text of a value that is a constant in LLVM."""
        name = getattr(op, "name", None)
        if name == "llvm.mlir.addressof":
            return self.symbol(op.properties["global_name"])
        return (
            _constant(op)
            if name == "llvm.mlir.constant"
            else "zeroinitializer"
            if name == "llvm.mlir.zero"
            else None
        )

    def symbol(self, reference: Any) -> str:
        return _global_name(self.names[reference.root_reference.data])

    def type(self, value: SSAValue) -> str:
        if (text := self.types.get(id(value.type))) is None:
            text = self.types[id(value.type)] = _type(value.type)
        return text

    def typed(self, value: SSAValue) -> str:
        return f"{self.type(value)} {self.texts[value]}"

    def field(self, op: Operation, name: str) -> str:
        value: Any = op.properties.get(name)
        match name:
            case "0" | "1" | "2":
                return self.typed(op.operands[int(name)])
            case "v0" | "v1":
                return self.texts[op.operands[int(name[1])]]
            case "t0" | "t1":
                return self.type(op.operands[int(name[1])])
            case "b0" | "b1":
                return f"%{self.labels[op.successors[int(name[1])]]}"
            case "r":
                return self.type(op.results[0]) if op.results else "void"
            case "all" | "returned":
                return ", ".join(map(self.typed, op.operands)) or ("void" if name == "returned" else "")
            case "flags":
                flags: Any = op.properties.get("fastmathFlags")
                return " contract" if flags and "contract" in flags.data else ""
            case "predicate":
                return llvm.PREDICATES[op.name][value.value.data]
            case "mask":
                picks = [f"i32 {pick if pick >= 0 else 'poison'}" for pick in value.get_values()]
                return f"<{len(picks)} x i32> <{', '.join(picks)}>"
            case "elem_type":
                return _type(value)
            case "offsets":
                [offset] = op.properties["rawConstantIndices"].get_values()  # pyright: ignore
                return self.typed(op.operands[1]) if offset == llvm.DYNAMIC_OFFSET else f"i64 {offset}"
            case "nontemporal":
                return ", !nontemporal !0" if value else ""
            case "branch_weights":
                weights = [f"i32 {weight}" for weight in value.get_values()] if value else []
                return f', !prof !{{!"branch_weights", {", ".join(weights)}}}' if weights else ""
            case "callee":
                return self.symbol(value)
            case "intrin":
                if _TARGET_INTRINSICS.isdisjoint((value.data, feature) for feature in self.target.features):
                    raise CompileError(op, f"{value.data} is not available for {self.target.cpu}")
                return f"@{value.data}"
            case _:
                return "1" if value is None else str(value.value.data)

    def _expression(self, op: Operation) -> str:
        pieces = _PIECES[op.name].copy()
        pieces[1::2] = [self.field(op, name) for name in pieces[1::2]]
        return "".join(pieces)

    def _outlined_call(self, op: Operation) -> str:
        """A call to a function that holds just this op, and serves all that are like it."""
        result, arguments = self.field(op, "r"), self.field(op, "all")
        kind = [op.name.removeprefix("llvm.intr."), *map(self.type, op.operands), self.field(op, "alignment")]
        name = _global_name(re.sub(r"\W+", ".", " ".join(kind)))
        if name not in self.helpers:
            outer_texts = self.texts
            self.texts = {value: f"%a{number}" for number, value in enumerate(op.operands)}
            parameters, expression = self.field(op, "all"), self._expression(op)
            self.texts = outer_texts
            body = f"%r = {expression}\n  ret {result} %r" if op.results else f"{expression}\n  ret void"
            self.helpers[name] = f"define internal {result} {name}({parameters}) #0 {{\n  {body}\n}}"
        return f"call {result} {name}({arguments})"

    def _instruction(self, op: Operation) -> str:
        text = self._outlined_call(op) if op in self.outlined else self._expression(op)
        text += self.line_tables.attachment(op) if self.line_tables else ""
        return f"  {self.texts[op.results[0]]} = {text}" if op.results else f"  {text}"

    def _phis(self, block: Block) -> Iterator[str]:
        jumps = [use.operation for use in block.uses]
        for number, argument in enumerate(block.args):
            sources = sorted(
                (self.labels[j.parent], self.texts[j.operands[number]]) for j in jumps if j.parent
            )
            incoming = ", ".join(f"[{value}, %{label}]" for label, value in sources)
            yield f"  {self.texts[argument]} = phi {self.type(argument)} {incoming}"

    def lines(self) -> Iterator[str]:
        op, type = self.op, self.op.properties["function_type"]
        assert isinstance(type, llvm.FunctionType)
        parameters = [
            _type(each) + _flags(op.properties.get("arg_attrs"), n) for n, each in enumerate(type.inputs)
        ]
        result = f"{_flags(op.properties.get('res_attrs'), 0)} {_type(type.output)}"
        name = _global_name(self.names[llvm.symbol_name(op)])
        if not self.blocks:
            visibility = " hidden" if op in self.unit.callees else ""
            yield f"declare{visibility}{result} {name}({', '.join(parameters)})"
            return
        parameters = [f"{text} {self.texts[value]}" for text, value in zip(parameters, self.blocks[0].args)]
        linkage = "dso_local" if llvm.is_exported(op) else "hidden" if op is self.unit.root else "internal"
        scope = self.line_tables.begin_function(op, name.strip('@"')) if self.line_tables else ""
        yield f"define {linkage}{result} {name}({', '.join(parameters)}) #0{scope} {{"
        for block in self.blocks:
            yield f"{self.labels[block]}:"
            yield from self._phis(block) if block is not self.blocks[0] else ()
            for inner in block.ops:
                if inner.name in _PIECES:
                    yield self._instruction(inner)
                elif not inner.results or self.texts[inner.results[0]].startswith("%"):
                    raise not_llvm(inner)
        yield "}"


def _global(op: Any, symbol: str, large: list[Constant] | None) -> str:
    data, size = op.properties["value"].data.data, dense_bytes(op.properties["value"])
    alignment = op.properties["alignment"].value.data
    if len(data) < size:  # It holds the one element of a splat.
        if not any(data):  # Zeros take no room in the object, unless LLVM finds that they are constant.
            zeros = f"externally_initialized global [{size} x i8] zeroinitializer"
            return f"{_global_name(symbol)} = internal {zeros}, align {alignment}"
        data *= size // len(data)
    if large is not None and "constant" in op.properties and len(data) >= _LARGE_BYTES:
        large.append(Constant(symbol, data, alignment))
        return f"{_global_name(symbol)} = external hidden constant [{len(data)} x i8], align {alignment}"
    data = bytes(data)
    value = 'c"\\' + data.hex("\\") + '"' if any(data) else "zeroinitializer"
    kind = "constant" if "constant" in op.properties else "global"
    return f"{_global_name(symbol)} = internal {kind} [{len(data)} x i8] {value}, align {alignment}"


def _target_attributes(target: Target) -> str:
    values = {
        "target-cpu": target.llvm_cpu,
        "target-features": target.cpu_features,
        "tune-cpu": target.tuned_as,
    }
    return " ".join(f'"{key}"="{value}"' for key, value in values.items() if value)


def translate(unit: Unit, options: Options, large: list[Constant] | None = None) -> str:
    """A unit as LLVM IR. Given a list, large constants are only declared, and their data goes in the list."""
    target = options.target
    line_tables = LineTables(first_number=1) if options.line_tables else None
    lines = [f'target triple = "{target.triple}"']
    helpers: dict[str, str] = {}
    for op in unit.members:
        try:
            if isinstance(op, llvm.FuncOp):
                function = _Function(op, unit, target, line_tables)
                lines += function.lines()
                helpers |= function.helpers
            else:
                lines.append(_global(op, unit.names[llvm.symbol_name(op)], large))
        except (LookupError, AttributeError, ValueError) as error:
            message = (
                f"@{llvm.symbol_name(op)} has a type, symbol or attribute that cannot be translated: {error}"
            )
            raise CompileError(op, message) from None
    lines += helpers.values()
    lines += [f"attributes #0 = {{ {_ATTRIBUTES} {_target_attributes(target)} }}", "!0 = !{i32 1}"]
    lines += line_tables.definitions() if line_tables else []
    return "\n".join(lines)
