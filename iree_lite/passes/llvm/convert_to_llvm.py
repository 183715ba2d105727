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
    LocationAttr,
    MemRefType,
    ModuleOp,
    NoneAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    i8,
    i64,
)
from xdsl.ir import Attribute, Operation, Region

from iree_lite.analysis.arguments import argument_names, result_names, ties
from iree_lite.analysis.assertions import reachable_messages
from iree_lite.analysis.context import (
    FIELDS,
    INITIALIZER_NAME,
    STATE,
    WEIGHTS,
    field_of,
    initializer_in,
    layout,
)
from iree_lite.analysis.network import DISPATCH, is_dispatch
from iree_lite.analysis.signature import (
    ABI_ATTRIBUTE,
    DETAILED_SUFFIX,
    IN_PLACE_SUFFIX,
    INVOKE_SUFFIX,
    INVOKES,
    STATE_BYTES,
    Signature,
    c_identifier,
    signature_of,
    unique_names,
)
from iree_lite.analysis.workgroups import Workgroups, workgroups_of
from iree_lite.dialects.upstream import func, llvm, memref
from iree_lite.passes.base import Pass
from iree_lite.passes.llvm import control, dots, threads, transfers  # noqa: F401 (they fill the table of rules)
from iree_lite.passes.llvm.arithmetic import LIBM
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.entry_points import (
    Callee,
    Needs,
    OwnState,
    initialize_state_body,
    invoke_body,
    own_context_body,
    plain_status_body,
)
from iree_lite.passes.llvm.functions import c_type, extension, lower_body, parameter_extensions
from iree_lite.passes.llvm.lowering import Unsupported, cannot_lower, element_type
from iree_lite.passes.llvm.memrefs import alignment_of
from iree_lite.passes.llvm.values import I32, PTR, Type, mlir_type
from iree_lite.passes.llvm.views import in_memory
from iree_lite.support.constants import missing_blob
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.limits import MAX_DATA_BYTES
from iree_lite.support.recursion import reachable
from iree_lite.support.splats import dense_bytes, splat
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options

_CONTAINERS = ("builtin.module", "flow.executable", "hal.executable", "hal.executable.variant")
_LIBRARY = ("malloc", "free", "fmaf", *LIBM.values(), *threads.RUNTIME)
_FLAG = {name: DictionaryAttr({f"llvm.{name}": UnitAttr()}) for name in ("noalias", "signext", "zeroext")}
_NO_FLAG = DictionaryAttr({})
_THREE_POINTERS = Signature("plain", "", (MemRefType(i8, []),) * 3, ())
"""The C type of `f_invoke`."""
_HEADER_TYPE = MemRefType(i8, [64])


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
    tied = {n for result, argument in signature.ties for n in (argument, len(signature.arguments) + result)}
    is_apart = [p == PTR and signature.kind == "plain" and n not in tied for n, p in enumerate(parameters)]
    return [_FLAG["noalias"] if each else _NO_FLAG for each in is_apart]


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
        data = bytes(data).translate(b"\0" + b"\1" * 255) if element_type(type).bits == 1 else data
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


def _zeros(name: str, size: int) -> Operation:
    properties = {"sym_name": StringAttr(name), "type": MemRefType(i8, [size]), "initial_value": UnitAttr()}
    return _global(memref.GlobalOp.create(properties=properties), name)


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
        self.layouts = {field: layout(members, field) for field in (WEIGHTS, STATE)}
        for op, each in self.signatures.items():
            has_context = any(part.slots for part in self.layouts.values()) and bool(self._fields_used(op))
            tied = tuple(ties(op).items()) if self._honours_ties(op) else ()
            self.signatures[op] = replace(each, has_context=has_context, ties=tied)
        self.names: dict[Operation, str] = {
            op: llvm.symbol_name(op) for op in members if isinstance(op, llvm.LLVMOp)
        }
        self.names |= {op: each.preferred_symbol() for op, each in self.signatures.items() if each.imported}
        self.definitions = [op for op in members if op not in self.names and not field_of(op)]
        wanted = [
            self.signatures[op].preferred_symbol() + "_body" * self.signatures[op].has_context
            if op in self.signatures
            else c_identifier(llvm.symbol_name(op))
            for op in self.definitions
        ]
        self.names |= zip(self.definitions, unique_names(wanted, [*self.names.values(), *_LIBRARY]))
        self.helpers: list[Operation] = []
        self.initializer = initializer_in(members)
        self.own_state = self._add_own_state(self.initializer)

    def _honours_ties(self, function: Operation) -> bool:
        """Bufferization drops each tie that it cannot honour, but does not see a function of memrefs."""
        twin = (function.parent_op(), llvm.symbol_name(function) + IN_PLACE_SUFFIX)
        return "iree_lite.plain" in function.attributes or twin in self.members

    def _callees(self, function: Operation) -> list[Operation]:
        calls = [op for op in all_ops(function) if isinstance(op, func.CallOp)]
        return [self._lookup(call, "callee") for call in calls]

    def _fields_used(self, function: Operation) -> set[str]:
        """The pointers of the context that a call of the function may need."""
        ops = (op for each in reachable([function], self._callees) for op in all_ops(each))
        variables = (self._lookup(op, "name") for op in ops if isinstance(op, memref.GetGlobalOp))
        return {*filter(None, map(field_of, variables))}

    def _lookup(self, user: Any, key: str) -> Operation:
        name, scope = user.properties[key].root_reference.data, user
        while (scope := scope.parent_op()) is not None:
            if (member := self.members.get((scope, name))) is not None:
                return member
        raise Unsupported(f"@{name} is not defined")

    def variable(self, user: Operation) -> str | tuple[int, int]:
        definition = self._lookup(user, "name")
        if field := field_of(definition):
            return FIELDS.index(field), self.layouts[field].slots[definition].offset
        return self.names[definition]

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
        parameters = [parameter.type for parameter in b.parameters]
        return self._add(_function(stem, parameters, result, b.region, linkage=llvm.INTERNAL), b.location)

    def _add(self, member: Operation, location: LocationAttr) -> str:
        """Add a function or a global that the input did not have. Returns its name, which may change."""
        [name] = unique_names([llvm.symbol_name(member)], [*self.names.values(), *_LIBRARY])
        member.properties["sym_name"] = StringAttr(name)
        member.location, self.names[member] = location, name
        self.helpers.append(member)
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
        function = self._entry(op, self.names[op], signature, body)
        name = self.names[op]
        if signature.has_context and not signature.private:
            body = own_context_body(op, Callee(name, signature), self._needs(op))
            signature = replace(signature, has_context=False)
            name = self._add(self._entry(op, signature.preferred_symbol(), signature, body), op.location)
        if signature.assertions:
            signature = replace(signature, assertions=())
            body = plain_status_body(op, signature, name)
            self._add(self._entry(op, signature.preferred_symbol(), signature, body), op.location)
        return function

    def _add_own_state(self, initializer: Operation | None) -> OwnState | None:
        """Define the object's own state, and the entry point that initializes any."""
        state = self.layouts[STATE]
        if not state.slots:
            return None
        first = next(iter(state.slots))
        memory, is_ready = (
            self._add(_zeros(name, size), first.location)
            for name, size in (("own_state", state.size), ("own_state_is_ready", 1))
        )
        callee = initializer and Callee(self.names[initializer], self.signatures[initializer])
        own = OwnState(memory, is_ready, callee)
        function = _function(
            INITIALIZER_NAME,
            [PTR],
            I32,
            initialize_state_body(first, Needs(own, self._weights_header(initializer))),
        )
        function.attributes[STATE_BYTES] = IntegerAttr(state.size, i64)
        self._add(function, first.location)
        return own

    def _weights_header(self, *functions: Operation | None) -> bytes | None:
        """What the weights must start with, if any of the functions reads them."""
        first: Any = next(iter(self.layouts[WEIGHTS].slots), None)
        if first is None or not any(WEIGHTS in self._fields_used(op) for op in functions if op):
            return None
        if not isinstance(first.initial_value, DenseIntOrFPElementsAttr) or first.type != _HEADER_TYPE:
            raise CompileError(first, "the first of the weights must be the header of their file")
        return first.initial_value.data.data

    def _needs(self, function: Operation) -> Needs:
        if self.own_state is None or STATE not in self._fields_used(function):
            return Needs(None, self._weights_header(function))
        if self.signatures[function].kind == "dispatch":
            raise Unsupported("a function that uses bindings can have no state")
        return Needs(self.own_state, self._weights_header(function, self.initializer))

    def add_invokers(self) -> None:
        """Give each public function its `f_invoke`. The twins that --plan-memory made need none."""
        callees = {
            op: self._callees(op)
            for op, each in self.signatures.items()
            if not (each.private or each.imported or each.has_workspace or each.kind == "dispatch")
        }
        twins = {
            op: callee
            for op in callees
            for callee in callees[op]
            if self.signatures[callee].has_workspace and not self.signatures[callee].private
        }
        size_functions = {callee for op in twins for callee in callees[op]}
        for op in callees:
            if op not in size_functions:
                self._add_invoker(op, twins.get(op))

    def _add_invoker(self, op: Operation, twin: Operation | None) -> None:
        signature = self.signatures[op]
        with_workspace = twin and Callee(self.names[twin], self.signatures[twin])
        body = invoke_body(op, Callee(self.names[op], signature), with_workspace, self._needs(op))
        signature = replace(signature, names=(*argument_names(op), *result_names(op)))

        def add(body: Region, signature: Signature) -> str:
            name = c_identifier(signature.name) + INVOKE_SUFFIX + DETAILED_SUFFIX * bool(signature.assertions)
            function = _function(name, *c_type(_THREE_POINTERS), body)
            function.attributes[INVOKES] = signature.to_attribute()
            return self._add(function, op.location)

        name = add(body, signature)
        if signature.assertions:
            add(plain_status_body(op, _THREE_POINTERS, name), replace(signature, assertions=()))

    def _entry(self, op: Operation, name: str, signature: Signature, body: Region) -> Operation:
        parameters, result = c_type(signature)
        function = _function(name, parameters, result, body)
        if any(flag.data for flag in _flags(signature, parameters)):
            function.properties["arg_attrs"] = ArrayAttr(_flags(signature, parameters))
        if is_dispatch(op):
            function.attributes[DISPATCH] = StringAttr(signature.name)
        if signature.returned and not signature.imported and (flag := extension(signature.returned)):
            function.properties["res_attrs"] = ArrayAttr([_FLAG[flag]])
        if signature.private or signature.has_context:
            function.properties["linkage"] = llvm.INTERNAL
        else:
            function.attributes[ABI_ATTRIBUTE] = replace(signature, ties=()).to_attribute()
        return function


def _check_data_size(ops: Sequence[Operation]) -> None:
    total = 0
    for op in ops:
        if isinstance(op, llvm.GlobalOp):
            total += dense_bytes(op.properties["value"])
        if total > MAX_DATA_BYTES:
            problem = f"the constants and globals of an object may take at most {MAX_DATA_BYTES} bytes"
            raise CompileError(op, f"{problem}; --weights=FILE writes the constants to a file of their own")


@dataclass(frozen=True)
class ConvertToLLVM(Pass):
    """Lower bufferized functions to the LLVM dialect, each under its C ABI.

    With `invoke`, or if the module has state, each public function also gets the entry point `f_invoke`.
    """

    name = "convert-to-llvm"
    invoke: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        members = list(_members(module))
        program = _Module(members, options)
        finished: list[Operation] = [
            op for op in members if isinstance(op, llvm.LLVMOp) and not llvm.is_declaration(op)
        ]
        finished += map(program.lowered, program.definitions)
        if self.invoke or any(part.slots for part in program.layouts.values()):
            program.add_invokers()
        ops = [*program.imports.values(), *program.helpers, *finished]
        _check_data_size(ops)
        for op in [*ops, *module.ops]:
            if op.parent is not None:
                op.detach()
        module.body.block.add_ops(ops)
