"""What a function takes and gives as NumPy arrays. It stays the same from tensors to machine code."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import inf
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType, ModuleOp, ShapedType, VectorType
from xdsl.ir import Attribute, Operation

from iree_lite.analysis.arguments import RESULT, argument_names, ties
from iree_lite.analysis.context import STATE, Slot, initializer_in, layout
from iree_lite.analysis.signature import UNUSED, takes_workspace
from iree_lite.analysis.workgroup_count import WorkgroupCount, workgroup_count
from iree_lite.dialects.flow_dispatch import launched_executables
from iree_lite.interpreter.attributes import held, shape_of
from iree_lite.interpreter.bits import bits_in, byte_count, packed, unpacked, with_bits
from iree_lite.interpreter.buffers import allocated, fits
from iree_lite.interpreter.dispatches import Subspan, contents, foreseen, from_constants, is_read_only
from iree_lite.interpreter.machine import Machine
from iree_lite.interpreter.values import (
    COMPLEX,
    FLOATS,
    Array,
    Fault,
    MemRef,
    Storage,
    dtype_of,
    element_of,
    zeros,
)
from iree_lite.runtime.state import State
from iree_lite.runtime.state import aligned_bytes as aligned_bytes
from iree_lite.support.diagnostics import CompileError, did_you_mean
from iree_lite.target.elements import bits_of
from iree_lite.target.packing import packed_bits

BINDING_ALIGNMENT = 64


def name_of(function: Operation) -> str:
    return held(function, "sym_name").data


def entry_points(module: ModuleOp) -> list[Operation]:
    """The public functions that the module defines, also inside executables that it does not launch."""
    launched = launched_executables(module)

    def search(table: Operation) -> Iterator[Operation]:
        for op in (op for region in table.regions for block in region.blocks for op in block.ops):
            if op.name not in ("func.func", "util.func"):
                yield from search(op) if op not in launched else ()
            elif takes_workspace(op):
                continue
            elif op.regions[0].blocks and getattr(held(op, "sym_visibility"), "data", "") != "private":
                yield op

    return list(search(module))


def _is_marked(function: Operation, position: int, name: str) -> bool:
    attributes = held(function, "arg_attrs")
    return attributes is not None and name in attributes.data[position].data


def is_result(function: Operation, position: int) -> bool:
    """Whether an argument is a buffer in which the function leaves what used to be a result."""
    return _is_marked(function, position, RESULT)


def spelled(shape: Sequence[int], dtype: np.dtype) -> str:
    """Such as `2x?xf32`."""
    floats = {held: name for name, held in {**FLOATS, **COMPLEX}.items()}
    element = floats.get(dtype) or {"b": "i1", "i": "i{}", "u": "ui{}"}.get(dtype.kind, str(dtype))
    return "x".join([*("?" if size < 0 else str(size) for size in shape), element.format(8 * dtype.itemsize)])


def type_of(value: Any) -> str:
    return spelled(np.shape(value), np.asarray(value).dtype)


@dataclass(frozen=True)
class Parameter:
    dtype: np.dtype
    shape: tuple[int, ...]
    """A dynamic size is negative."""
    writable: bool = False
    is_scalar: bool = False
    element: Attribute | None = None
    """The type of the elements, if it is narrower than `dtype`."""
    packed_bits: int | None = None
    """The width of the elements, if they share bytes when they reach the function."""

    def __str__(self) -> str:
        if self.element is None:
            return spelled(self.shape, self.dtype)
        return "x".join([*("?" if size < 0 else str(size) for size in self.shape), str(self.element)])

    def _from_bytes(self, array: np.ndarray) -> np.ndarray:
        """The elements, if the array has another shape than theirs and can be their packed bytes."""
        if not self.packed_bits or self.element is None or array.dtype not in (np.int8, np.uint8):
            return array
        if -1 in self.shape or array.shape == self.shape:
            return array
        if array.size != byte_count(self.shape, self.packed_bits):
            return array
        return unpacked(Array(array), self.element, self.shape, self.packed_bits).data

    def extended(self, array: np.ndarray) -> np.ndarray:
        """The array with the spare bits of each element set as the interpreter holds them."""
        if self.element is None or self.dtype == bool:
            return array
        clean = np.asarray(with_bits(bits_in(array, self.element), self.element))
        return array if clean.tobytes() == array.tobytes() else clean

    def accept(self, value: Any) -> np.ndarray | None:
        """The value as an array of this type, if it is one. A Python number is converted if it fits."""
        array = self._from_bytes(np.asarray(value))
        if self.element is not None and array.dtype.name in ("int2", "int4", "uint2", "uint4"):
            array = array.astype(np.int8)
        is_real, is_complex = type(value) in (bool, int, float), type(value) is complex
        if self.dtype.kind == "c":
            array = array.astype(self.dtype) if is_real or is_complex else array
        elif is_real and (self.dtype in FLOATS.values() or array == array.astype(self.dtype)):
            array = array.astype(self.dtype)
        # An integer's sign is only a way to read its bits, and .npy has no names for ml_dtypes' floats.
        both_integers = array.dtype.kind in "iu" and self.dtype.kind in "iu"
        is_unnamed = array.dtype.type is np.void and self.dtype.type.__module__ == "ml_dtypes"
        if (both_integers or is_unnamed) and array.itemsize == self.dtype.itemsize:
            array = array.view(self.dtype)
        same_shape = array.ndim == len(self.shape) and all(
            n in (m, -1) for m, n in zip(array.shape, self.shape)
        )
        return array if same_shape and array.dtype == self.dtype else None


@dataclass
class Call:
    """The memory that one run of a function works on."""

    arguments: list[np.ndarray] = field(default_factory=list)
    bindings: dict[int, tuple[Storage, int]] = field(default_factory=dict)
    constants: Sequence[int] = ()
    elements: dict[int, np.ndarray] = field(default_factory=dict)
    """For each argument that is packed bytes, by position, the elements in them."""
    state: State | None = None
    in_place: bool = False
    """Whether a tied result may be written over its argument."""


@dataclass
class Outcome:
    results: Sequence[Array]
    arguments: Sequence[Array]
    """The arguments as the function left them."""
    culprit: Callable[[int], tuple[Operation | None, str]] = lambda origin: (None, "undefined data")
    """See `Machine.culprit`."""
    state: Storage | None = None
    """The state with its undefined bytes marked, if the runner knows them."""
    globals: Mapping[str, Array] = field(default_factory=dict)
    """Each global of the state, as the function left it."""

    def named(self) -> dict[str, Array]:
        groups = {"result": self.results, "argument": self.arguments}
        named = {f"{kind} {i}": value for kind, values in groups.items() for i, value in enumerate(values)}
        return named | {f"the global @{name}": value for name, value in self.globals.items()}


Runner = Callable[[Call], Outcome]


class Interface:
    """The inputs of a dispatch are its subspans, by binding and offset; its results are the writable ones."""

    def __init__(self, module: ModuleOp, function: Operation) -> None:
        self.module, self.function, self.name = module, function, name_of(function)
        self._subspans = [op for op in function.walk() if op.name == "hal.interface.binding.subspan"]
        self.constant_loads: list[Any] = [
            op for op in function.walk() if op.name == "hal.interface.constant.load"
        ]
        self.is_dispatch = bool(self._subspans)
        self.constant_count = max((op.index + 1 for op in self.constant_loads), default=0)
        self._state_layout = layout(module.ops, STATE)

    def new_state(self) -> State | None:
        """None if the module has no state."""
        return State(self._state_layout) if self._state_layout.slots else None

    @property
    def names(self) -> list[str]:
        """The name of each input. Those of a dispatch have none."""
        return [] if self.is_dispatch else argument_names(self.function)

    @property
    def ties(self) -> dict[int, int]:
        """For each result that can take the place of an input, the position of that input."""
        types, results = self._argument_types, self._result_types
        pairs = ties(self.function).items()
        return {result: n for result, n in pairs if results[result : result + 1] == (types[n],)}

    def ordered(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """The inputs that are given by position, and then those that are given by name."""
        if not named:
            return list(inputs)
        names = self.names
        for name in named:
            if name not in names:
                problem = f"has no argument '{name}'.{did_you_mean(name, names)}"
                raise CompileError(self.function, f"@{self.name} {problem}")
            if name in names[: len(inputs)]:
                raise CompileError(self.function, f"@{self.name} was given '{name}' twice")
        if missing := [name for name in names[len(inputs) :] if name not in named]:
            raise CompileError(self.function, f"@{self.name} also needs {', '.join(map(repr, missing))}")
        return [*inputs, *(named[name] for name in names[len(inputs) :])]

    def parameters(self, constants: Sequence[int] = ()) -> list[Parameter]:
        if self.is_dispatch:
            return [
                Parameter(s.dtype, s.shape, writable, False, _narrow(s.element), s.packed_bits)
                for s, writable in self.layout(constants).items()
            ]
        with Machine(self.module).running(self.function):
            return list(self._function_parameters)

    @cached_property
    def _function_parameters(self) -> list[Parameter]:
        return [*map(_parameter, self._argument_types)]

    def layout(self, constants: Sequence[int]) -> dict[Subspan, bool]:
        """Each distinct subspan, and whether it is writable."""
        if len(constants) < self.constant_count or not all(0 <= word < 2**32 for word in constants):
            problem = (
                f"takes {self.constant_count} push constants of 32 bits, but was given {list(constants)}"
            )
            raise CompileError(self.function, f"@{self.name} {problem}")
        machine = Machine(self.module)
        machine.constants = constants
        found = [(foreseen(machine, op), not is_read_only(op)) for op in self._subspans]
        return dict(sorted(found, key=lambda entry: (entry[0].binding, entry[0].offset, entry[1])))

    def accept(self, inputs: Sequence[Any], constants: Sequence[int] = ()) -> list[np.ndarray]:
        """Check the inputs. The last writable subspans of a dispatch are zeros if left out."""
        parameters = self.parameters(constants)
        missing = parameters[len(inputs) :]
        if len(inputs) > len(parameters) or not all(self.is_dispatch and p.writable for p in missing):
            wanted = f"{len(parameters)} input(s) ({', '.join(map(str, parameters))})"
            raise CompileError(self.function, f"@{self.name} takes {wanted}, but was given {len(inputs)}")
        arrays = []
        for position, (parameter, value) in enumerate(zip(parameters, inputs)):
            if not self.is_dispatch and _is_marked(self.function, position, UNUSED):
                value = zeros(parameter.shape, parameter.dtype)
            if (array := parameter.accept(value)) is None:
                given = type_of(value)
                raise CompileError(
                    self.function, f"input {position} of @{self.name} must be {parameter}, not {given}"
                )
            arrays.append(array)
        return arrays + [zeros(parameter.shape, parameter.dtype) for parameter in missing]

    def prepare(self, inputs: Sequence[np.ndarray], constants: Sequence[int] = ()) -> Call:
        """Lay out accepted inputs. The buffers of a dispatch are copies."""
        inputs = [parameter.extended(array) for parameter, array in zip(self.parameters(constants), inputs)]
        if not self.is_dispatch:
            call = Call(list(inputs), constants=constants, state=self.new_state())
            for position, type in self._narrow_arguments.items():
                if width := packed_bits(type):
                    call.elements[position] = inputs[position]
                    call.arguments[position] = packed(Array(inputs[position]), contents(type), width).data
            return call
        layout, call = self.layout(constants), Call(constants=constants, state=self.new_state())
        for binding in {subspan.binding for subspan in layout}:
            own = [subspan for subspan in layout if subspan.binding == binding]
            start = own[0].offset // BINDING_ALIGNMENT * BINDING_ALIGNMENT
            call.bindings[binding] = Storage.of(aligned_bytes(max(s.end for s in own) - start)), start
        for subspan, array in reversed(list(zip(layout, inputs))):
            subspan.within(*call.bindings[subspan.binding]).assign(..., Array(array))
        return call

    def run(
        self,
        runner: Runner,
        inputs: Sequence[np.ndarray],
        constants: Sequence[int] = (),
        state: State | None = None,
        in_place: bool = False,
    ) -> Outcome:
        """Without a `state`, the function starts from a new one. `in_place` overwrites the tied inputs."""
        call = self.prepare(inputs, constants)
        call.state, call.in_place = state or call.state, in_place
        outcome = runner(call)
        if call.state:
            storage = outcome.state or Storage.of(call.state.bytes)
            slots = call.state.layout.slots.values()
            outcome.globals = {slot.name: _sign_extended(_global(storage, slot), slot.type) for slot in slots}
        if self.is_dispatch:
            views = [
                (_sign_extended(s.within(*call.bindings[s.binding]), s.element), writable)
                for s, writable in self.layout(constants).items()
            ]
            outcome.results = [view for view, writable in views if writable]
            outcome.arguments = [view for view, writable in views if not writable]
            return outcome
        results, arguments = list(outcome.results), list(outcome.arguments)
        if len(results) == len(self._result_types):
            for number, type in self._narrow_results.items():
                results[number] = _elements(results[number], type)
        for position, type in self._narrow_arguments.items():
            arguments[position] = _elements(arguments[position], type, np.shape(inputs[position]))
        outcome.results, outcome.arguments = results, arguments
        return self._with_ties_in_place(outcome, inputs) if in_place else outcome

    def _with_ties_in_place(self, outcome: Outcome, inputs: Sequence[np.ndarray]) -> Outcome:
        """Write each tied result over its input, unless the runner has done so."""
        results, arguments = list(outcome.results), list(outcome.arguments)
        for number, position in self.ties.items():
            result, array = results[number], inputs[position]
            if result.data.shape != array.shape:
                raise Fault(f"result {number} does not have the shape of input {position}", at=self.function)
            if not np.may_share_memory(array, result.data):
                array[...] = result.data
            results[number] = arguments[position] = Array(array, result.poison)
        return replace(outcome, results=results, arguments=arguments)

    @cached_property
    def _narrow_arguments(self) -> dict[int, Attribute]:
        return _narrow_among(self._argument_types)

    @cached_property
    def _narrow_results(self) -> dict[int, Attribute]:
        return _narrow_among(self._result_types)

    @property
    def _result_types(self) -> Sequence[Attribute]:
        return held(self.function, "function_type").outputs.data

    @cached_property
    def _argument_types(self) -> list[Attribute]:
        arguments = self.function.regions[0].blocks[0].args
        return [argument.type for argument in arguments if not is_result(self.function, argument.index)]


def _global(storage: Storage, slot: Slot) -> MemRef:
    return MemRef(storage, dtype_of(slot.type), shape_of(slot.type), base=slot.offset)


def _narrow(type: Attribute) -> Attribute | None:
    """The element type, if its NumPy type has bits to spare."""
    is_narrow = bits_of(type) < 8 * dtype_of(type).itemsize
    return element_of(type) if is_narrow else None


def _narrow_among(types: Sequence[Attribute]) -> dict[int, Attribute]:
    """By position, the types whose elements are not held in the same way in NumPy and in native code."""
    return {n: type for n, type in enumerate(types) if packed_bits(type) or _narrow(contents(type))}


def _elements(value: Array, type: Attribute, shape: Sequence[int] | None = None) -> Array:
    """What a function left in an argument or a result of this type, unpacked if it is packed."""
    if width := packed_bits(type):
        if shape is None:  # A dynamic size is that of the bytes, as only the last axis is packed.
            static = shape_of(type)
            shape = [size if size >= 0 else value.data.shape[axis] for axis, size in enumerate(static)]
        return unpacked(value, contents(type), shape, width)
    return _sign_extended(value, contents(type))


def _sign_extended(value: Array, type: Attribute) -> Array:
    """Odd-width integers as the interpreter holds them. Native code leaves their spare bits zero."""
    narrow = _narrow(type)
    if narrow is None or value.data.dtype.kind != "i":
        return value
    data = np.asarray(with_bits(bits_in(value.data, narrow), narrow))
    return value if np.array_equal(data, value.data) else Array(data, value.poison)


def _bytes(value: Array, type: Attribute) -> Array:
    """The reverse of `_elements`."""
    width = packed_bits(type)
    return packed(value, contents(type), width) if width else value


def _parameter(type: Attribute) -> Parameter:
    shape = tuple(max(size, -1) for size in shape_of(contents(type)))
    writable = isinstance(type, MemRefType) or getattr(type, "access", "readonly") != "readonly"
    is_scalar = not isinstance(contents(type), ShapedType) or isinstance(type, VectorType)
    return Parameter(
        dtype_of(contents(type)), shape, writable, is_scalar, _narrow(contents(type)), packed_bits(type)
    )


def as_memref(array: np.ndarray, type: Attribute) -> MemRef:
    """A memref on the array's own memory if that has the layout of the type, or else on a copy."""
    if not isinstance(type, MemRefType):
        type = MemRefType(element_of(contents(type)), array.shape)
    size = array.itemsize
    is_dense = array.size and array.flags.carray
    if is_dense and fits(type, view := MemRef.of(array)):
        return view
    if (
        array.size
        and array.flags.aligned
        and array.flags.writeable
        and not any(s % size for s in array.strides)
    ):
        low, high = np.lib.array_utils.byte_bounds(array)
        lowest = array.view(f"V{size}")[
            (..., *(slice(None, None, -1 if s < 0 else 1) for s in array.strides))
        ]
        span = np.lib.stride_tricks.as_strided(lowest, [(high - low) // size], [size])
        strides, offset = [s // size for s in array.strides], (array.ctypes.data - low) // size
        if fits(type, view := MemRef(Storage.of(span), array.dtype, array.shape, strides, offset)):
            return view
    copy = allocated(type, list(array.shape))
    copy.data[...] = array
    return copy


def evaluated(count: WorkgroupCount, module: ModuleOp, constants: Sequence[int]) -> list[int]:
    """The workgroups along x, y and z, for these push constants."""
    machine = Machine(module)
    machine.constants = constants
    return [
        size if isinstance(size, int) else int(from_constants(machine, [size], count.workload)[0].data)
        for size in count.sizes
    ]


def _enter_state(machine: Machine, state: State) -> Storage:
    """Make the bytes of a state the machine's globals. What earlier calls left in them counts as defined."""
    storage = Storage.of(state.bytes)
    for op, slot in layout(machine.module.ops, STATE).slots.items():
        buffer = machine.globals[op] = _global(storage, slot)
        if (extended := _sign_extended(buffer, slot.type)) is not buffer:
            buffer.assign(..., extended)
    if not state.is_initialized and (initializer := initializer_in(machine.module.ops)):
        machine.call(initializer, [])
        storage.poison[:] = 0
    state.is_initialized = True
    return storage


def interpreted(
    module: ModuleOp, function: Operation, max_trips: float = inf, reads_past_the_end: bool = False
) -> Runner:
    """What runs a function in the interpreter, once for each workgroup if it has several."""

    def run(call: Call) -> Outcome:
        machine = Machine(module, max_trips)
        machine.reads_past_the_end = reads_past_the_end
        machine.bindings, machine.constants = call.bindings, call.constants
        state = call.state and _enter_state(machine, call.state)
        inputs, outputs, input_types = [], [], []
        for argument in function.regions[0].blocks[0].args:
            type = argument.type
            if is_result(function, argument.index):
                outputs.append(allocated(type, list(shape_of(type)), machine.origin(function)))
            elif len(inputs) == len(call.arguments):
                raise Fault("the function takes more arguments than it was given", at=function)
            else:
                array = (call.elements if packed_bits(type) else call.arguments)[len(inputs)]
                input_types.append(type)
                is_buffer = isinstance(type, MemRefType) or contents(type) is not type
                inputs.append(as_memref(array, type) if is_buffer else Array(array))
        count = workgroup_count(function)
        sizes = machine.workgroup["count"] = evaluated(count, module, call.constants) if count else (1, 1, 1)
        returned = ()
        for z, y, x in product(*map(range, reversed(sizes))):
            machine.workgroup["id"] = x, y, z
            returned = machine.call(function, inputs + outputs)
        with machine.running(function):
            returned = map(_bytes, returned, held(function, "function_type").outputs.data)
            results = [value.snapshot() for value in (*outputs, *returned)]
            return Outcome(results, [*map(_bytes, inputs, input_types)], machine.culprit, state)

    return run
