"""Lower a bufferized module to the LLVM dialect, in one forward walk over each function.

    func.func @f(%m: memref<8x8xf32>, %i: index)  =>  llvm.func @f(%m: !llvm.ptr, %i: i64) -> i32
      %j = affine.apply (d0 + 1)(%i)                    %row = llvm.getelementptr %m[%i * 8]
      %x = memref.load %m[%j, %c2]                      %x = llvm.load (llvm.getelementptr %row[10])

Functions leave their executables and inner modules, and each takes on its C ABI.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    DictionaryAttr,
    IntAttr,
    IntegerAttr,
    ModuleOp,
    NoneAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, Region

from iree_lite.analysis.assertions import reachable_messages
from iree_lite.analysis.network import DISPATCH, is_dispatch
from iree_lite.analysis.signature import ABI_ATTRIBUTE, Signature, c_identifier, signature_of, unique_names
from iree_lite.analysis.workgroups import Workgroups, workgroups_of
from iree_lite.dialects.upstream import func, llvm
from iree_lite.passes.base import Pass
from iree_lite.passes.llvm import control, dots, threads, transfers  # noqa: F401 (they fill the table of rules)
from iree_lite.passes.llvm.arithmetic import LIBM
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.functions import c_type, extension, lower_body, parameter_extensions
from iree_lite.passes.llvm.lowering import Unsupported, cannot_lower, element_type
from iree_lite.passes.llvm.memrefs import alignment_of
from iree_lite.passes.llvm.plain_status import plain_status_body
from iree_lite.passes.llvm.values import PTR, Type, mlir_type
from iree_lite.passes.llvm.views import in_memory
from iree_lite.support.constants import missing_blob
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.limits import MAX_DATA_BYTES
from iree_lite.support.splats import dense_bytes, splat
from iree_lite.target.machines import Options

_CONTAINERS = ("builtin.module", "flow.executable", "hal.executable", "hal.executable.variant")
_LIBRARY = ("malloc", "free", "fmaf", *LIBM.values(), *threads.RUNTIME)
_FLAG = {name: DictionaryAttr({f"llvm.{name}": UnitAttr()}) for name in ("noalias", "signext", "zeroext")}
_NO_FLAG = DictionaryAttr({})


def _members(container: Operation) -> Iterator[Operation]:
    """The functions and globals, however deeply they are nested."""
    for op in (op for block in container.regions[0].blocks for op in block.ops):
        if op.name in _CONTAINERS:
            yield from _members(op) if op.regions else ()
        elif op.name in ("func.func", "memref.global", "llvm.func", "llvm.mlir.global"):
            yield op
        elif not op.name.endswith((".export", "_end")):
            raise cannot_lower(op, "no rule lowers it")


def _function(
    name: str, parameters: Sequence[Type], result: Type | None, body: Region, **properties: Attribute
) -> Operation:
    type = llvm.FunctionType(
        ArrayAttr(map(mlir_type, parameters)), mlir_type(result) if result else NoneAttr()
    )
    properties = {"sym_name": StringAttr(name), "function_type": type, **properties}
    return llvm.FuncOp.create(properties=properties, regions=[body])


def _flags(signature: Signature, parameters: Sequence[Type]) -> list[DictionaryAttr]:
    """Nothing that a plain function writes overlaps anything else; C expects short integers extended."""
    if signature.imported:
        return [_FLAG[name] if name else _NO_FLAG for name in parameter_extensions(signature)]
    return [_FLAG["noalias"] if p == PTR and signature.kind == "plain" else _NO_FLAG for p in parameters]


def _global(op: Any, name: str) -> Operation:
    type, value = op.properties["type"], op.properties.get("initial_value")
    element, count = in_memory(element_type(type)), type.element_count()
    properties: dict[str, Attribute] = {
        "sym_name": StringAttr(name),
        "global_type": llvm.ArrayType(IntAttr(count), mlir_type(element)),
        "linkage": llvm.INTERNAL,
        "alignment": IntegerAttr(alignment_of(op), i64),
    }
    if isinstance(value, DenseIntOrFPElementsAttr):
        data = value.data.data
        data = data.translate(b"\0" + b"\1" * 255) if element_type(type).bits == 1 else data
    elif isinstance(value, UnitAttr):
        data = bytes(element.bytes)
    elif isinstance(value, DenseResourceAttr):
        raise CompileError(op, missing_blob(value))
    else:
        raise Unsupported("it has no dense initial value")
    flat = TensorType(mlir_type(element), [count])
    is_whole = len(data) == count * element.bytes
    properties["value"] = DenseIntOrFPElementsAttr(flat, BytesAttr(data)) if is_whole else splat(flat, data)
    if "constant" in op.properties:
        properties["constant"] = UnitAttr()
    return llvm.GlobalOp.create(properties=properties, regions=[Region()])


class _Module:
    """Gives the members of nested modules one namespace, and declares what they call."""

    def __init__(self, members: Sequence[Operation], options: Options) -> None:
        self.options = options
        self.imports = {llvm.symbol_name(op): op for op in members if llvm.is_declaration(op)}
        self.members = {(op.parent_op(), llvm.symbol_name(op)): op for op in members}
        self.signatures: dict[Operation, Signature] = {
            op: signature_of(op) for op in members if isinstance(op, func.FuncOp)
        }
        self.plans: dict[Operation, Workgroups] = {}
        for op, each in self.signatures.items() if options.threads == "workgroups" else ():
            if not each.imported and not each.private:
                plan = self.plans[op] = workgroups_of(op)
                self.signatures[op] = replace(
                    each, kind="dispatch", workgroups=plan.count, memory=plan.memory
                )
        for op, each in self.signatures.items():
            if not (each.imported or each.private or each.workgroups):
                messages = reachable_messages(op, lambda call: self._lookup(call, "callee"))
                self.signatures[op] = replace(each, assertions=messages)
        self.names: dict[Operation, str] = {
            op: llvm.symbol_name(op) for op in members if isinstance(op, llvm.LLVMOp)
        }
        self.names |= {op: each.preferred_symbol() for op, each in self.signatures.items() if each.imported}
        self.definitions = [op for op in members if op not in self.names]
        wanted = [
            self.signatures[op].preferred_symbol()
            if op in self.signatures
            else c_identifier(llvm.symbol_name(op))
            for op in self.definitions
        ]
        self.names |= zip(self.definitions, unique_names(wanted, [*self.names.values(), *_LIBRARY]))
        self.helpers: list[Operation] = []

    def _lookup(self, user: Any, key: str) -> Operation:
        name, scope = user.properties[key].root_reference.data, user
        while (scope := scope.parent_op()) is not None:
            if (member := self.members.get((scope, name))) is not None:
                return member
        raise Unsupported(f"@{name} is not defined")

    def variable(self, user: Operation) -> str:
        return self.names[self._lookup(user, "name")]

    def callee(self, call: Operation) -> tuple[str, Signature]:
        if (function := self._lookup(call, "callee")) not in self.signatures:
            raise Unsupported("it does not call a func.func")
        if self.signatures[function].imported:
            self._import(self.lowered(function))
        return self.names[function], self.signatures[function]

    def declare(self, name: str, parameters: Sequence[Type], result: Type | None) -> None:
        flags = {"res_attrs": ArrayAttr([_FLAG["noalias"]])} if name == "malloc" else {}
        self._import(_function(name, parameters, result, Region(), **flags))

    def define(self, stem: str, b: Builder, result: Type | None) -> str:
        [name] = unique_names([stem], [*self.names.values(), *_LIBRARY])
        parameters = [parameter.type for parameter in b.parameters]
        function = _function(name, parameters, result, b.region, linkage=llvm.INTERNAL)
        function.location, self.names[function] = b.location, name
        self.helpers.append(function)
        return name

    def _import(self, declaration: Operation) -> None:
        earlier = self.imports.setdefault(name := llvm.symbol_name(declaration), declaration)
        if earlier.properties["function_type"] != declaration.properties["function_type"]:
            raise Unsupported(f"the symbol {name} is also imported with another type")

    def lowered(self, op: Operation) -> Operation:
        try:
            result = self._lowered_function(op) if op in self.signatures else _global(op, self.names[op])
        except Unsupported as reason:
            raise cannot_lower(op, reason) from None
        result.location = op.location
        return result

    def _lowered_function(self, op: Operation) -> Operation:
        signature = self.signatures[op]
        body = (
            Region()
            if signature.imported
            else lower_body(op, signature, self, self.options, self.plans.get(op))
        )
        if signature.assertions:
            self._add_plain_entry(op, replace(signature, assertions=()))
        return self._entry(op, self.names[op], signature, body)

    def _add_plain_entry(self, op: Operation, signature: Signature) -> None:
        [name] = unique_names([signature.preferred_symbol()], [*self.names.values(), *_LIBRARY])
        body = plain_status_body(op, signature, self.names[op])
        function = self._entry(op, name, signature, body)
        function.location, self.names[function] = op.location, name
        self.helpers.append(function)

    def _entry(self, op: Operation, name: str, signature: Signature, body: Region) -> Operation:
        parameters, result = c_type(signature)
        function = _function(name, parameters, result, body)
        if any(flag.data for flag in _flags(signature, parameters)):
            function.properties["arg_attrs"] = ArrayAttr(_flags(signature, parameters))
        if is_dispatch(op):
            function.attributes[DISPATCH] = StringAttr(signature.name)
        if signature.returned and not signature.imported and (flag := extension(signature.returned)):
            function.properties["res_attrs"] = ArrayAttr([_FLAG[flag]])
        if signature.private:
            function.properties["linkage"] = llvm.INTERNAL
        else:
            function.attributes[ABI_ATTRIBUTE] = signature.to_attribute()
        return function


def _check_data_size(ops: Sequence[Operation]) -> None:
    total = 0
    for op in ops:
        if isinstance(op, llvm.GlobalOp):
            total += dense_bytes(op.properties["value"])
        if total > MAX_DATA_BYTES:
            problem = f"the constants and globals of an object may take at most {MAX_DATA_BYTES} bytes"
            raise CompileError(op, problem)


@dataclass(frozen=True)
class ConvertToLLVM(Pass):
    """Lower bufferized functions to the LLVM dialect, each under its C ABI."""

    name = "convert-to-llvm"

    def run(self, module: ModuleOp, options: Options) -> None:
        members = list(_members(module))
        program = _Module(members, options)
        finished: list[Operation] = [
            op for op in members if isinstance(op, llvm.LLVMOp) and not llvm.is_declaration(op)
        ]
        finished += map(program.lowered, program.definitions)
        ops = [*program.imports.values(), *program.helpers, *finished]
        _check_data_size(ops)
        for op in [*ops, *module.ops]:
            if op.parent is not None:
                op.detach()
        module.body.block.add_ops(ops)
