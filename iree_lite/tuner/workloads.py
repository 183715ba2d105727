"""Finds what there is to tune in a program, and makes each piece a program that can be run by itself.

    func.func private @d(%x, %w {iree_lite.weight})       func.func private @d(%x, %w {iree_lite.weight})
    func.func @network(...) {                        =>   func.func @trial(%x) {
      ... call @d(%a, constant W) ...                       call @d(%x, constant W)

A public function that does its own work, such as a lone kernel or an IREE dispatch, is run as it is.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from math import prod

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.analysis.context import initializer_in
from iree_lite.analysis.network import UNCACHED_WEIGHTS, calls_by_callee, is_heavy, is_weight
from iree_lite.analysis.values import Facts, bytes_of, is_array, is_static, static_shape, typical_size
from iree_lite.compiler.settings import Settings
from iree_lite.dialects.upstream import arith, func
from iree_lite.extensions import loop_nest_ops, tiler_for
from iree_lite.extensions.base import Extension
from iree_lite.interpreter.machine import Machine
from iree_lite.interpreter.values import FLOATS, Array
from iree_lite.passes.graph.summary import summarize
from iree_lite.passes.schedule.apply import subject_of
from iree_lite.passes.schedule.schedule_file import Subject
from iree_lite.rewrite.editing import find
from iree_lite.runtime.comparison import Reference
from iree_lite.runtime.generation import generated
from iree_lite.runtime.interface import Interface, entry_points, name_of
from iree_lite.support.diagnostics import CompileError

_VECTOR_LANES = 16


@dataclass(frozen=True)
class Inputs:
    """What the user gave for a public function. Anything else is made up."""

    arrays: Sequence[np.ndarray | int | float] = ()
    constants: Sequence[int] = ()
    seed: int = 0


@dataclass
class Workload:
    subject: Subject
    name: str
    settings: Settings
    source: Operation
    """The function to schedule, within the whole program."""
    program: Callable[[], ModuleOp]
    """Makes a module that has been through the graph stage, with a copy of `source` and one entry point."""
    reference: Callable[[Interface], Reference]
    """Runs that entry point in the interpreter."""
    calls: int = 1
    cold_bytes: int = 0
    """The weights that go through the caches between two of its calls, if they push its own out."""
    work: int = field(init=False)

    def __post_init__(self) -> None:
        self.work = sum(map(work_of, loop_nest_ops(self.source)))

    def function_in(self, module: ModuleOp) -> func.FuncOp:
        return next(op for op in find(module, func.FuncOp) if name_of(op) == name_of(self.source))


def work_of(op: Operation) -> int:
    """A rough count of an op's operations, which only decides what is tried first."""
    if (tiler := tiler_for(op, Facts())) is None:
        return 0
    sizes = [typical_size(size) for size in tiler.sizes]
    if isinstance(tiler, Extension):
        return tiler.work(sizes, _VECTOR_LANES)
    return prod(sizes) * (len(op.regions[0].block.ops) - 1)


def _is_known_now(value: SSAValue) -> bool:
    return isinstance(value.owner, arith.ConstantOp)


def _with_caller(dispatch: func.FuncOp, call: func.CallOp) -> ModuleOp:
    block, operands = Block(), list[SSAValue]()
    for argument, value in zip(dispatch.args, call.operands):
        if is_weight(argument) and isinstance(value.owner, arith.ConstantOp):
            block.add_op(constant := value.owner.clone())
            operands.append(constant.result)
        else:
            operands.append(block.insert_arg(value.type, len(block.args)))
    block.add_op(copy := func.CallOp(name_of(dispatch), operands, call.result_types))
    block.add_op(func.ReturnOp(*copy.results))
    return ModuleOp(
        [dispatch.clone(), func.FuncOp("trial", (block.arg_types, call.result_types), Region(block))]
    )


def _alone(module: ModuleOp, function: Operation) -> ModuleOp:
    """A copy of a module in which the other public functions are private, or gone if nothing calls them."""
    copy = module.clone()
    called = {call.callee.root_reference.data for call in find(copy, func.CallOp)}
    for other in entry_points(copy):
        if name_of(other) not in (name_of(function), *called):
            other.detach()
    return copy


def _varied(array: np.ndarray, seed: int) -> np.ndarray:
    """Random floats in the place of a splat, which gives only a size: most faults would not show on it."""
    if array.dtype not in FLOATS.values() or array.size < 2 or np.any(array != array.flat[0]):
        return array
    return np.random.default_rng(seed).uniform(0.5, 1.5, array.shape).astype(array.dtype)


def _accepted(interface: Interface, inputs: Inputs) -> list[np.ndarray]:
    arrays = interface.accept(inputs.arrays, inputs.constants)
    return [_varied(array, inputs.seed + number) for number, array in enumerate(arrays)]


def _has_dynamic_sizes(function: Operation) -> bool:
    bindings = [op for op in function.walk() if op.name == "hal.interface.binding.subspan"]
    arguments = function.regions[0].blocks[0].args
    return any(op.dynamic_dims for op in bindings) or not all(map(is_static, filter(is_array, arguments)))  # pyright: ignore


def _reference(inputs: Inputs, interface: Interface) -> Reference:
    if inputs.arrays:
        return Reference(interface, _accepted(interface, inputs), inputs.constants)
    return generated(interface, inputs.seed, inputs.constants or None)


class _CallLog(Machine):
    """Runs a program, and keeps the arguments of the first call of each function."""

    def __init__(self, module: ModuleOp) -> None:
        super().__init__(module)
        self.arguments: dict[Operation, list[np.ndarray]] = {}

    def call(self, function: Operation, arguments: Sequence[Array]) -> Sequence[Array]:
        if function not in self.arguments:
            self.arguments[function] = [np.asarray(argument.data) for argument in arguments]
        return super().call(function, arguments)


def _logged_calls(module: ModuleOp, entry: Operation, inputs: Inputs) -> dict[Operation, list[np.ndarray]]:
    interface, log = Interface(module, entry), _CallLog(module)
    arrays = _accepted(interface, inputs) if inputs.arrays else generated(interface, inputs.seed).inputs
    if initializer := initializer_in(module.ops):
        log.call(initializer, [])
        log.arguments.clear()
    log.call(entry, [*map(Array, arrays)])
    return log.arguments


def _weight_bytes(dispatch: func.FuncOp) -> int:
    return sum(prod(static_shape(x)) * bytes_of(x.type) for x in dispatch.args if is_weight(x))


def workloads_of(
    module: ModuleOp, entry: Operation, settings: Settings, inputs: Inputs
) -> Iterator[Workload]:
    """The work of one public function, in a module that has been through the graph stage."""
    if _has_dynamic_sizes(entry) and not (inputs.arrays or inputs.constants):
        flag = (
            "--constant" if Interface(module, entry).is_dispatch else "--input, such as --input=128x64xf32=1"
        )
        raise CompileError(entry, f"@{name_of(entry)} has dynamic sizes; give typical ones with {flag}")
    if inputs.arrays:
        Interface(module, entry).accept(inputs.arrays, inputs.constants)
    own_calls = {
        dispatch: own
        for dispatch, calls in calls_by_callee(module).items()
        if (own := [call for call in calls if entry.is_ancestor(call)])
    }
    all_weights = sum(_weight_bytes(dispatch) * len(calls) for dispatch, calls in own_calls.items())
    logged_calls = cache(partial(_logged_calls, module, entry, inputs))

    def dispatch_reference(dispatch: func.FuncOp, call: func.CallOp, interface: Interface) -> Reference:
        """A dispatch with dynamic sizes or with scalars gets what the whole program passes to it."""
        if all(is_array(argument) and is_static(argument) for argument in dispatch.args):
            return generated(interface, inputs.seed)
        if dispatch not in logged_calls():
            raise CompileError(dispatch, "it is not called for these inputs")
        passed = zip(dispatch.args, call.operands, logged_calls()[dispatch])
        arrays = [array for inner, outer, array in passed if not (is_weight(inner) and _is_known_now(outer))]
        return Reference(interface, arrays, ())

    for dispatch, calls in own_calls.items():
        if next(loop_nest_ops(dispatch), None) is not None:
            is_cold = UNCACHED_WEIGHTS in dispatch.attributes and _weight_bytes(dispatch) > 0
            yield Workload(
                subject_of(dispatch, settings.options),
                name_of(dispatch),
                settings,
                dispatch,
                partial(_with_caller, dispatch, calls[0]),
                partial(dispatch_reference, dispatch, calls[0]),
                len(calls),
                all_weights if is_cold else 0,
            )
    ops = list(loop_nest_ops(entry))
    if any(map(is_heavy, ops)) or (ops and not own_calls):
        summary = summarize(entry) or ""
        name = name_of(entry) if summary in name_of(entry) else f"{name_of(entry)} ({summary})"
        program, reference = partial(_alone, module, entry), partial(_reference, inputs)
        yield Workload(subject_of(entry, settings.options), name, settings, entry, program, reference)
