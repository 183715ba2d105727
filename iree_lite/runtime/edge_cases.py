"""Runs on values that random numbers never hit: ties, signed zeros, infinities, NaNs and integer extremes.

Each kind of number has a list of pairs. The first elements of the inputs go through that list, the
even inputs on one side of each pair and the odd ones on the other, so an elementwise op meets every pair.
Inputs that are shorter than the list take several runs.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf, nan
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr
from xdsl.ir import Operation

from iree_lite.interpreter.values import FLOATS, Fault, element_of
from iree_lite.runtime.comparison import Reference, differing, reachable_ops
from iree_lite.runtime.generation import informative_share

Pairs = Sequence[tuple[Any, Any]]

_TIES = ((1.0, 1.0), (0.0, -0.0), (-0.0, 0.0), (-0.0, -0.0), (0.0, 2.0), (-0.5, 0.0), (2.5, -2.5))
_NOT_FINITE = ((nan, 1.0), (-1.0, nan), (inf, inf), (inf, -inf), (-inf, 0.0), (2.0, inf))
_FILLERS = (-2.0, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 2.0)
"""The other floats. They tie often, and their sums and products are exact."""
_MAX_CONSTANTS = 4
_MAX_TRIPS = 1000
"""A loop that waits for a number to converge never ends on a NaN."""
_EITHER_ZERO = ("arith.maxnumf", "arith.minnumf", "linalg.softmax", "iree_linalg_ext.attention")
"""Ops that leave the sign of a zero open."""
_COUNTING = ("arith.index_cast", "arith.index_castui", "scf.while", "cf.cond_br", "cf.switch")


def _is_float(array: np.ndarray) -> bool:
    return array.dtype in FLOATS.values()


class EdgeReference(Reference):
    """A reference that is judged element by element, since one tie or infinity must not excuse the rest."""

    max_trips = _MAX_TRIPS

    @cached_property
    def _neighbours(self) -> list[dict[str, Any]]:
        """The outcomes for inputs that are off by a few roundings, first one way and then the other."""

        def nudge(array: np.ndarray, direction: int, random: np.random.Generator) -> np.ndarray:
            if not _is_float(array):
                return array
            ulps = random.uniform(2, 16 if array.itemsize > 2 else 4, array.shape)
            ulps *= direction * random.choice([-1, 1], array.shape)
            return np.asarray(array * (1 + ulps * float(ml_dtypes.finfo(array.dtype).eps)), array.dtype)

        randoms = {direction: np.random.default_rng(0) for direction in (1, -1)}
        inputs = ([nudge(array, *way) for array in self.inputs] for way in randoms.items())
        return [self._run(self._runner, each).named() for each in inputs]

    @cached_property
    def _keeps_zero_signs(self) -> bool:
        def is_open(op: Operation) -> bool:
            return op.name in _EITHER_ZERO or "numf" in str(op.properties.get("kind"))

        return not any(map(is_open, reachable_ops(self.interface.function)))

    def _wrong(self, name: str, got: np.ndarray, want: np.ndarray, defined: np.ndarray) -> np.ndarray:
        slack = next(self._slacks(name, want, defined))
        wrong = differing(got, want, slack) & defined
        if _is_float(want):
            both_zero = (got == 0) & (want == 0) & defined
            is_flipped = both_zero & (np.signbit(got) != np.signbit(want)) & self._keeps_zero_signs
            wrong = np.where(both_zero, is_flipped, wrong)
        if not (self._share and wrong.any()):
            return wrong
        # A rounding may break a tie or undo a cancellation. Then so does a nudge of the inputs.
        try:
            neighbours = [np.asarray(outcome[name].data) for outcome in self._neighbours]
        except Fault:
            return np.zeros_like(wrong)
        for other in neighbours:
            wrong &= other.shape == want.shape and ~_explains(other, got, want, slack)
        return wrong


def _explains(nudged: np.ndarray, got: np.ndarray, want: np.ndarray, slack: float) -> np.ndarray:
    """Where a nudge of the inputs moves a result by about as much as `got` is off, or more."""
    has_moved = differing(nudged, want, 0)
    if not _is_float(want):
        return has_moved
    nudged, got, want = (array.astype(np.float64) for array in (nudged, got, want))
    is_far = ~(abs(nudged - want) < inf) | (abs(got - want) <= slack + 4 * abs(nudged - want))
    return has_moved & (is_far | (want == 0))


def _constants(ops: Sequence[Operation], kind: type) -> Pairs:
    """The function's own constants of a moderate size, which it may well compare its inputs with."""
    attributes: Any = (op.properties["value"] for op in ops if op.name == "arith.constant")
    values = (each.value.data for each in attributes if isinstance(each, kind))
    moderate = dict.fromkeys(value for value in values if value == 0 or 2**-10 <= abs(value) <= 2**10)
    chosen = list(moderate)[:_MAX_CONSTANTS]
    return [pair for value in chosen for pair in ((value, value + 1), (value + 1, value))]


def _extremes(dtype: np.dtype) -> Pairs:
    """No pair divides by zero, or overflows a quotient."""
    low, high = -(2 ** (8 * dtype.itemsize - 1)), 2 ** (8 * dtype.itemsize - 1) - 1
    return (1, 1), (low, high), (high, low), (high, high), (low, low), (high, 1), (low, 1), (-1, 2), (7, -2)


def _takes_extremes(function: Operation, ops: Sequence[Operation]) -> bool:
    """Whether no integer input can be an index, a size or a number of trips, or be summed as a float."""

    def counts(op: Operation) -> bool:
        is_risky = op.name in (*_COUNTING, "scf.for", "arith.sitofp", "arith.uitofp")
        return is_risky and element_of(op.operands[0].type) != IndexType()

    arguments = function.regions[0].blocks[0].arg_types
    return IndexType() not in map(element_of, arguments) and not any(map(counts, ops))


def _runs(usual: Reference, floats: Pairs, integers: Pairs | None) -> Iterator[EdgeReference]:
    """The runs that cover the pairs. With `integers`, integer inputs get those and their extremes."""

    def pairs_for(array: np.ndarray) -> Pairs:
        if array.dtype.kind in "iu" and integers is not None:
            return [*_extremes(array.dtype), *integers]
        return floats if _is_float(array) else ()

    changed = [array for array in usual.inputs if array.size and pairs_for(array)]
    if not changed:
        return
    stride, random = max(array.size for array in changed), np.random.default_rng(0)
    for start in range(0, max(len(pairs_for(array)) for array in changed), stride):
        inputs, seen = [], {True: 0, False: 0}
        for array in usual.inputs:
            is_float = _is_float(array)
            others = random.choice(_FILLERS, array.shape) if is_float else array
            made = np.array(others, array.dtype, order="C")
            values = [pair[seen[is_float] % 2] for pair in pairs_for(array)[start : start + array.size]]
            made.reshape(-1)[: len(values)] = np.array(values).astype(array.dtype)
            seen[is_float] += bool(pairs_for(array))
            inputs.append(made)
        yield EdgeReference(usual.interface, inputs, usual.constants)


def edge_cases(usual: Reference) -> list[EdgeReference]:
    """Runs with the shapes of a usual one. Kinds of values on which the function faults are left out."""
    function = usual.interface.function
    ops = list(reachable_ops(function))
    ties = [*_TIES, *_constants(ops, FloatAttr)]
    integers = [_constants(ops, IntegerAttr), ()] if _takes_extremes(function, ops) else []
    parameters = usual.interface.parameters(usual.constants)
    runs: list[EdgeReference] = []
    for floats in ([*ties, *_NOT_FINITE], ties):
        for each in (*integers, None):
            try:
                runs += list(_runs(usual, floats, each))
                break
            except Fault:
                continue
        # A NaN may swamp a reduction, and then the ties need a run of their own.
        if any(informative_share(run.outcome, parameters) > 0.5 for run in runs):
            break
    return runs
