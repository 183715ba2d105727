"""Calling compiled functions in this process, under each of the three C ABIs."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType, ModuleOp, VectorType
from xdsl.ir import Attribute

from iree_lite.analysis.assertions import PLAIN_STATUS_MASK, reasons
from iree_lite.analysis.context import FIELDS, STATE, WEIGHTS
from iree_lite.analysis.signature import IN_PLACE_SUFFIX, Signature, invokers, signatures, state_initializer
from iree_lite.backend import jit
from iree_lite.backend import runtime_abi as abi
from iree_lite.backend.emit import emit, uses_openmp
from iree_lite.interpreter.attributes import shape_of
from iree_lite.interpreter.values import FLOATS, Array, Fault, Unsupported, dtype_of, zeros
from iree_lite.runtime.descriptors import Buffer, free_all, taken_over
from iree_lite.runtime.interface import BINDING_ALIGNMENT, Call, Outcome
from iree_lite.runtime.state import State
from iree_lite.support.diagnostics import printable
from iree_lite.target.machines import Options, host_can_run, within_host

Place = Callable[[np.ndarray, int], np.ndarray]
"""Given bytes and their alignment, gives those bytes at the address where the code is to find them."""


class _FloatRegister(ctypes.c_double):
    """An f64, or an f32 in the low bits. ctypes leaves the bits of a subclass as they are."""


def _register(dtype: np.dtype) -> Any:
    """A 16-bit float travels as its bits, like an integer."""
    return _FloatRegister if dtype in (np.float32, np.float64) else ctypes.c_int64


def _scalar(value: np.ndarray) -> Any:
    bits = value if value.dtype in FLOATS.values() else value.astype(np.int64)
    return _register(value.dtype).from_buffer_copy(bits.tobytes().ljust(8, b"\0"))


def _field(type: Attribute) -> np.dtype:
    """How a value is laid out in the struct of results. A memref is its descriptor."""
    return (
        np.dtype((np.int64, 3 + 2 * type.get_num_dims())) if isinstance(type, MemRefType) else dtype_of(type)
    )


class BoundCall:
    """A function with its arguments in place, which can be invoked many times."""

    def __init__(
        self, function: "NativeFunction", call: Call, place: Place, updated: Sequence[tuple[int, int]] = ()
    ) -> None:
        """`updated` has the results that the function lacks, each with the argument that stands for it."""
        self._updated = sorted(updated)
        signature = self._signature = function.signature
        if function.has_vectors:
            raise Unsupported(
                f"@{signature.name} takes or returns a vector, so it cannot be called from Python"
            )
        self._function, self._place = function, place  # The code lives as long as its function.
        self._placed: list[tuple[np.ndarray, np.ndarray]] = []
        self._lent: set[int] = set()
        self._tables: list[Any] = []
        self._arguments: list[Array] = []
        self._results: list[Array] = []
        self._record: Any = None
        self._returned = signature.returned
        self._counters: list[tuple[np.ndarray, np.ndarray]] = []
        has_weights = function.weights is not None and function.invoker is not None
        context = self._context(call.state) if call.state or has_weights else None
        words = [*map(self._argument, call.arguments, signature.arguments)]
        if signature.kind == "dispatch":
            bases = [0] * (max(call.bindings, default=0) + 1)
            for binding, (storage, start) in call.bindings.items():
                bases[binding] = self._address(storage.bytes, BINDING_ALIGNMENT) - start
            words = [self._table(bases), self._table(call.constants, ctypes.c_uint32)]
            if signature.workgroups:
                self._code, self._words = self._each_workgroup(function, *words), []
                return
        elif signature.kind == "plain":
            ties = dict(function.invoker.ties) if call.in_place and function.invoker else {}
            for number, type in enumerate(signature.results):
                if number in ties and signature.arguments[ties[number]] == type:
                    self._results.append(self._arguments[ties[number]])
                    words.append(words[ties[number]])
                    continue
                array = zeros(shape_of(type), dtype_of(type))
                self._results.append(Array(array))
                words.append(ctypes.c_int64(self._address(Buffer.dense(array).bytes, array.itemsize)))
        elif signature.results and (context or not signature.returned):
            self._record = np.zeros((), function.record)
            words.insert(0, ctypes.c_int64(self._record.ctypes.data))
        address = function.address
        if context and function.invoker:
            address, self._returned = function.library.address(function.invoker.symbol), None
            words = [context, *self._pointer_tables(words)]
        returned = _register(dtype_of(self._returned)) if self._returned else ctypes.c_int
        self._code = ctypes.CFUNCTYPE(returned, *(word.__class__ for word in words))(address)
        self._words = words

    def _context(self, state: State | None) -> Any:
        """An iree_lite_context whose state is ready for use."""
        weights = self._function.weights
        pointers = dict.fromkeys(FIELDS, 0) | {WEIGHTS: 0 if weights is None else weights.ctypes.data}
        if state is None:
            return self._table([*pointers.values()])
        pointers[STATE] = self._address(state.bytes, BINDING_ALIGNMENT)
        context, memory = self._table([*pointers.values()]), self._placed[-1][1]
        if not state.is_initialized and (symbol := self._function.initializer):
            code = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64)(self._function.library.address(symbol))
            if status := code(context):
                raise Fault(f"the initializers failed with status {status}")
            if memory is not state.bytes:
                state.bytes[:] = memory
        state.is_initialized = True
        self._counters = [(memory[part], memory[part].copy()) for part in state.counters()]
        return context

    def _pointer_tables(self, words: list[Any]) -> list[Any]:
        """The arguments and the results of `f_invoke`, from the parameters of the usual entry point."""
        types, results = self._signature.arguments, [word.value for word in words[len(self._arguments) :]]
        if self._record is not None:
            struct, *words = words
            results = [struct.value + offset for _, offset in self._record.dtype.fields.values()]
        arguments = [
            word.value if isinstance(type, MemRefType) else self._table(bytes(word), ctypes.c_uint8).value
            for word, type in zip(words, types)
        ]
        return [self._table(arguments), self._table(results)]

    def rewind(self) -> None:
        """Give the state's counters the values that they had before the first call, to repeat that call."""
        for counter, value in self._counters:
            counter[:] = value

    def _each_workgroup(self, function: "NativeFunction", bindings: Any, constants: Any) -> Any:
        """What calls the code as IREE's runtime does. Any order has to work, so the last goes first."""
        count, size, pointer = function.signature.workgroups, function.signature.memory, ctypes.c_int64
        memory, byte = self._address(np.full(size, 0xFF, np.uint8), 1), ctypes.c_uint8

        dispatch = self._table(abi.dispatch_state(count, constants.value, bindings.value), byte)
        states = [self._table(abi.workgroup_state(n, memory, size), byte) for n in reversed(range(count))]
        code = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, pointer)(function.address)
        return lambda: max(code(0, dispatch, workgroup) for workgroup in states)

    def _address(self, raw: np.ndarray, alignment: int) -> int:
        placed = self._place(raw, alignment)
        self._placed.append((raw, placed))
        self._lent.add(address := placed.ctypes.data)
        return address

    def _table(self, values: Sequence[int], element: Any = ctypes.c_int64) -> Any:
        self._tables.append(table := (element * len(values))(*values))
        return ctypes.c_int64(ctypes.addressof(table))

    def _argument(self, array: np.ndarray, type: Attribute) -> Any:
        if not isinstance(type, MemRefType):
            self._arguments.append(Array(array))
            return _scalar(array)
        buffer = Buffer.of(array, type)
        self._arguments.append(Array(buffer.array))
        address = self._address(buffer.bytes, array.itemsize)
        if self._signature.kind == "plain":
            return ctypes.c_int64(address)
        return self._table([address, address, buffer.offset, *array.shape, *buffer.strides])

    def invoke(self) -> list[Array]:
        """Run the code. Return the results that it returns rather than leaves in a buffer."""
        signature, value = self._signature, self._code(*self._words)
        self._function.after_call()
        if self._returned:
            raw = bytes(value) if isinstance(value, _FloatRegister) else np.int64(value).tobytes()
            return [Array(np.frombuffer(raw, dtype_of(self._returned))[0])]
        if value:
            problem = f"@{signature.name} failed with status {value & PLAIN_STATUS_MASK}"
            reason = reasons(signature.assertions).get(value)
            raise Fault(f"{problem}: {printable(reason)}" if reason else problem)
        if self._record is None:
            return []
        fields = [self._record[name] for name in self._record.dtype.names]
        dtypes = self._function.returned_buffers
        arrays = taken_over([fields[number].tolist() for number in dtypes], [*dtypes.values()], self._lent)
        buffers = dict(zip(dtypes, arrays))
        return [Array(buffers[n] if n in buffers else field[()]) for n, field in enumerate(fields)]

    def _freer(self) -> Callable[[], None]:
        """What frees the buffers that the last call returned."""
        offsets = [offset for _, offset in self._record.dtype.fields.values()]
        start, buffers = self._record.ctypes.data, self._function.returned_buffers
        slots = [ctypes.c_int64.from_address(start + offsets[number]) for number in buffers]
        return lambda: free_all([slot.value for slot in slots], self._lent)

    def repeatable(self) -> Callable[[], object]:
        """The call with the least work around it, for timing. It does not look at the status."""
        if self._record is None and not self._counters:
            return lambda: self._code(*self._words)
        free = self._freer() if self._record is not None else lambda: None
        return lambda: self.rewind() or self._code(*self._words) or free()

    def run(self) -> Outcome:
        returned = self.invoke()
        for raw, placed in self._placed:
            if placed is not raw:
                raw[:] = placed
        results = self._results + returned
        for number, position in self._updated:
            results.insert(number, self._arguments[position])
        return Outcome(results, self._arguments)


class NativeFunction:
    def __init__(
        self, library: jit.Library, signature: Signature, invoker: Signature | None, initializer: str | None
    ) -> None:
        """`invoker` describes the function's `f_invoke`, and `initializer` is the symbol of the state's."""
        self.library, self.signature, self.address = library, signature, library.address(signature.symbol)
        self.invoker, self.initializer = invoker, initializer
        self.weights: np.ndarray | None = None
        """The bytes of the file of weights, if the object has one."""
        self.in_place: NativeFunction | None = None
        """Its twin that updates the tied arguments, if it takes descriptors."""
        self.after_call: Callable[[], None] = lambda: None
        """Raises the faults that the code reported by calling back."""

    @cached_property
    def has_vectors(self) -> bool:
        return any(isinstance(type, VectorType) for type in self.signature.arguments + self.signature.results)

    @cached_property
    def record(self) -> np.dtype:
        """The struct of its results."""
        return np.dtype([("", _field(type)) for type in self.signature.results], align=True)

    @cached_property
    def returned_buffers(self) -> dict[int, np.dtype]:
        """The element type of each result that is a memref, by number."""
        results = enumerate(self.signature.results)
        return {number: dtype_of(type) for number, type in results if isinstance(type, MemRefType)}

    def bind(self, call: Call, place: Place = lambda raw, alignment: raw) -> BoundCall:
        if call.in_place and self.in_place and self.invoker and self.invoker.ties:
            return BoundCall(self.in_place, call, place, self.invoker.ties)
        return BoundCall(self, call, place)

    def __call__(self, call: Call) -> Outcome:
        return self.bind(call).run()


def require_host(options: Options) -> None:
    if not host_can_run(options.target):
        raise Unsupported(f"this machine cannot run code for {options.target.cpu}")


@dataclass(frozen=True)
class Code:
    """An object that this machine can run, with the functions that it exports."""

    object_code: bytes
    exported: Sequence[Signature]
    invokers: Sequence[Signature] = ()
    initializer: str | None = None

    def load(self, imports: Mapping[str, int] | None = None) -> dict[str, NativeFunction]:
        if uses_openmp(self.object_code):
            jit.load_openmp()
        symbols = [signature.symbol for signature in (*self.exported, *self.invokers)]
        library = jit.load(self.object_code, [*symbols, *filter(None, [self.initializer])], imports)
        by_name = {invoker.name: invoker for invoker in self.invokers}
        functions = {
            signature.name: NativeFunction(library, signature, by_name.get(signature.name), self.initializer)
            for signature in self.exported
        }
        for name, function in functions.items():
            if function.signature.kind == "ciface":
                function.in_place = functions.get(name + IN_PLACE_SUFFIX)
        return functions


def build(module: ModuleOp, options: Options, compiled: Mapping[str, bytes] = {}) -> Code:
    """The code of a module in the LLVM dialect. `compiled` is as for `emit`."""
    require_host(options)
    options = replace(options, target=within_host(options.target))
    prefix = "iree_lite_"  # So that no function takes the place of one that the code imports.
    exported = [signature for signature in signatures(module, prefix) if not signature.imported]
    with_tables, initializer = invokers(module, prefix), state_initializer(module, prefix)
    for group in (exported, with_tables):  # A detailed entry point is preferred.
        group.sort(key=lambda signature: bool(signature.assertions))
    object_code = emit(module, options, "obj", prefix, compiled)
    return Code(object_code, exported, with_tables, initializer and initializer.symbol)


def load(
    module: ModuleOp,
    options: Options,
    imports: Mapping[str, int] | None = None,
    compiled: Mapping[str, bytes] = {},
) -> dict[str, NativeFunction]:
    """The functions that a module in the LLVM dialect exports, by name."""
    return build(module, options, compiled).load(imports)
