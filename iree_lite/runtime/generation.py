"""Making up inputs that a function accepts, by trying them in the interpreter.

Dynamic sizes, integer scalars and push constants start as distinct small odd numbers. A fault that names
two numbers which ought to be equal replaces one by the other wherever it stands. Any other fault, such as
an index out of bounds, narrows the range of the integers.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from iree_lite.interpreter.values import FLOATS, Fault, Unsupported
from iree_lite.runtime.comparison import Reference
from iree_lite.runtime.interface import Interface, Outcome, Parameter
from iree_lite.support.recursion import reachable

_RANGES = ((-1000, 1000), (1, 100), (1, 30), (1, 10), (0, 5), (1, 3), (0, 2), (0, 1))
_REPAIRS = 64
_OFFSET_STEP = 64 * 65537
"""Keeps made-up byte offsets aligned, far apart and unlike any size."""


def _users(value: SSAValue) -> Iterator[tuple[Operation, SSAValue]]:
    """The ops that a value flows to through integer arithmetic, each with the operand by which it arrives."""

    def derived(source: SSAValue) -> Iterator[SSAValue]:
        for use in source.uses:
            if use.operation.name == "util.assume.int":
                yield use.operation.results[use.index]
            elif use.operation.name.startswith("arith."):
                yield use.operation.results[0]

    return ((use.operation, source) for source in reachable([value], derived) for use in source.uses)


def _first_constants(interface: Interface, odd: Iterator[int]) -> list[int]:
    """A shifted push constant is taken for the high half of a number, which stays zero."""
    constants = [0] * interface.constant_count
    for load in interface.constant_loads:
        users = list(_users(load.result))
        if not any(op.name == "arith.shli" for op, _ in users):
            is_offset = any(getattr(op, "byte_offset", None) is value for op, value in users)
            constants[load.index] = _OFFSET_STEP * (load.index + 1) if is_offset else next(odd)
    return constants


def _random(parameter: Parameter, low: int, high: int, random: np.random.Generator) -> np.ndarray:
    if parameter.dtype.kind == "c":
        real, imaginary = random.standard_normal((2, *parameter.shape))
        return np.asarray(real + 1j * imaginary, parameter.dtype)
    if parameter.dtype in FLOATS.values():
        values = random.standard_normal(parameter.shape)
        return np.asarray(values if low < 0 else abs(values), parameter.dtype)
    low, high = (0, 2) if parameter.dtype == bool else (low, high)
    return np.asarray(random.integers(low, high, parameter.shape)).astype(parameter.dtype)


def is_count(parameter: Parameter) -> bool:
    return parameter.is_scalar and not parameter.shape and parameter.dtype.kind in "iu"


def _attempt(interface: Interface, given: Sequence[int] | None, low: int, high: int, seed: int) -> Reference:
    odd, wide = itertools.count(3, 2), itertools.count(19, 4)
    constants = _first_constants(interface, odd) if given is None else list(given)
    numbers: dict[Any, int] = {}

    def number(key: Any, source: Iterator[int]) -> int:
        if key not in numbers:
            numbers[key] = next(n for n in source if n not in numbers.values())
        return numbers[key]

    def make(position: int, parameter: Parameter, random: np.random.Generator) -> np.ndarray:
        if is_count(parameter):
            return np.asarray(number(position, odd) % high).astype(parameter.dtype)
        last = len(parameter.shape) - 1
        shape = (
            size if size >= 0 else number((position, axis), wide if axis == last else odd)
            for axis, size in enumerate(parameter.shape)
        )
        return _random(replace(parameter, shape=tuple(shape)), low, high, random)

    for repairs in itertools.count():
        try:
            random = np.random.default_rng(seed)
            inputs = [make(*entry, random) for entry in enumerate(interface.parameters(constants))]
            return Reference(interface, inputs, constants)
        except Fault as fault:
            free = {*numbers.values(), *(filter(None, constants) if given is None else ())}
            changes = [pair for pair in itertools.permutations(fault.misfit or (), 2) if pair[0] in free]
            if not changes or repairs == _REPAIRS or not 0 <= changes[0][1] < 2**32:
                raise
            change = dict(changes[:1])
            numbers = {key: change.get(n, n) for key, n in numbers.items()}
            constants = [change.get(n, n) for n in constants] if given is None else constants
    raise AssertionError


def informative_share(outcome: Outcome, parameters: Sequence[Parameter]) -> float:
    """How much of what a function gave is defined and not NaN, and so could show a difference."""
    written = [value for value, parameter in zip(outcome.arguments, parameters) if parameter.writable]
    good = total = 0
    for value in (*outcome.results, *written):
        good += np.count_nonzero((value.data == value.data) & (value.poison is None or value.poison == 0))
        total += value.data.size
    return good / total if total else 1


def generated(interface: Interface, seed: int = 0, constants: Sequence[int] | None = None) -> Reference:
    """A run on random inputs. Raises the first fault if the function accepts none that were tried."""
    faults: list[Fault] = []
    runs: list[tuple[float, Reference]] = []
    for low, high in _RANGES:
        try:
            reference = _attempt(interface, constants, low, high, seed)
        except Unsupported:
            raise
        except Fault as fault:
            faults.append(fault)
            continue
        runs.append(
            (informative_share(reference.outcome, interface.parameters(reference.constants)), reference)
        )
        has_integers = any(array.dtype.kind in "iu" for array in reference.inputs)
        if runs[-1][0] > 0.75 or (low > 0 and not has_integers):
            break
    if not runs:
        raise faults[0]
    return max(runs, key=lambda run: run[0])[1]
