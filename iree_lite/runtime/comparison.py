"""When two runs agree. Integers, and floats that were only moved or converted, must be equal. Floats that
were computed may differ by what fused multiply-adds and reordered sums explain."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.ir import Operation

from iree_lite.analysis.context import initializer_in
from iree_lite.interpreter.arithmetic import ROUNDING
from iree_lite.interpreter.attributes import held
from iree_lite.interpreter.complex import ROUNDING as COMPLEX_ROUNDING
from iree_lite.interpreter.control import symbol
from iree_lite.interpreter.values import COMPLEX, FLOATS, Array, Fault, dtype_of
from iree_lite.runtime.interface import Interface, Outcome, Runner, interpreted, type_of
from iree_lite.runtime.state import State
from iree_lite.support.recursion import reachable

ROUNDS_TO_BF16 = "iree_lite.rounds_to_bf16"
"""Marks a module that stands as the reference for code with --precision=bf16."""
MAX_TRIPS = 50_000
"""A check gives up on a `while` loop that takes more. Made-up inputs may be ones on which it never ends."""
# The error allowed to arithmetic in each type, as a share of the largest value in a result.
_SHARES = {FLOATS["f64"]: 2.0**-44, FLOATS["f32"]: 2.0**-16, FLOATS["f16"]: 2.0**-8, FLOATS["bf16"]: 2.0**-5}
_SHARES |= {dtype: _SHARES[np.finfo(dtype).dtype] for dtype in COMPLEX.values()}
# Sums of smaller floats keep their order. Only a function that is computed in f32 can change a last place.
_SHARES |= {dtype: _SHARES[FLOATS["f32"]] for dtype in FLOATS.values() if dtype.itemsize == 1}
_SHORT_SUM = 256
"""A sum of more terms than this is allowed more error, by the square root of their number."""
_ROUNDING = {
    *ROUNDING,
    *COMPLEX_ROUNDING,
    "vector.reduction",
    "vector.multi_reduction",
    "vector.contract",
    "vector.outerproduct",
    "linalg.softmax",
    *(f"iree_linalg_ext.{name}" for name in ("attention", "online_attention", "exp_reduction")),
    *(f"iree_linalg_ext.{name}" for name in ("fft", "group_matmul", "group_mmt4d")),
}


def _callees(function: Operation) -> Iterator[Operation]:
    """The functions that a function calls, and the executables that it dispatches."""
    for op in function.walk():
        for reference in (held(op, "callee"), *(held(op, "entry_points") or ())):
            target: Any = reference and symbol(op, reference)
            if target:
                yield target if op.name.endswith(".call") else target.parent_op()


def reachable_ops(function: Operation) -> Iterator[Operation]:
    """Every op that a call of the function may run."""
    return (op for callee in reachable([function], _callees) for op in callee.walk())


def _rounding_share(function: Operation) -> float:
    ops = (op for op in reachable_ops(function) if op.name in _ROUNDING or "winograd" in op.name)
    return max(
        (_SHARES.get(dtype_of(op.operands[-1 if op.name.endswith(".fft") else 0].type), 0) for op in ops),
        default=0,
    )


def differing(got: np.ndarray, want: np.ndarray, slack: float) -> np.ndarray:
    """Where arrays of one type differ. With any slack, floats may also differ in their last place."""
    if want.dtype.kind == "c":
        wrong = differing(np.real(got), np.real(want), slack) | differing(np.imag(got), np.imag(want), slack)
        # Which part of a computed result is infinite, and which is a NaN, is not specified.
        return wrong & (np.isfinite(got) | np.isfinite(want)) if slack else wrong
    if want.dtype not in FLOATS.values():
        return got != want
    with np.errstate(all="ignore"):
        info = ml_dtypes.finfo(want.dtype)
        wrong = np.asarray(got.view(f"u{got.itemsize}") != want.view(f"u{want.itemsize}"))
        a, b = got[wrong].astype(np.float64), want[wrong].astype(np.float64)
        close = np.isclose(a, b, rtol=float(info.eps), atol=slack + float(info.smallest_subnormal))
        wrong[wrong.copy()] = ~(np.isnan(a) & np.isnan(b) | close & (slack > 0))
    return wrong


def _widened(array: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def largest(array: np.ndarray) -> float:
    sizes = np.abs(_widened(array))
    return float(np.max(sizes, initial=0, where=np.isfinite(sizes)))


def first(wrong: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))


def describe(name: str, got: np.ndarray, want: np.ndarray, wrong: np.ndarray) -> str:
    at = first(wrong)
    count = f"{np.count_nonzero(wrong)} of {want.size} elements differ"
    return f"{name} at {list(at)} is {got[at]!s} but should be {want[at]!s} ({count})"


def undefined_element(outcome: Outcome, name: str, value: Array, where: Any = True) -> Fault | None:
    """The complaint about the first element of a result that is not defined, if there is one."""
    if value.poison is None or not np.any(wrong := np.asarray((value.poison != 0) & where)):
        return None
    op, what = outcome.culprit(int(value.poison[first(wrong)]))
    return Fault(f"{name} at {list(first(wrong))} depends on {what}", at=op)


class Reference:
    """What the interpreter makes of a function on some inputs, as the standard for other runs."""

    max_trips = MAX_TRIPS

    def __init__(
        self,
        interface: Interface,
        inputs: Sequence[np.ndarray],
        constants: Sequence[int],
        strided: bool = False,
        state: State | None = None,
        in_place: bool = False,
    ) -> None:
        """Each run starts from a copy of `state`, or else from a new one."""
        self.interface, self.inputs, self.constants, self.strided = interface, inputs, constants, strided
        self._runner = interpreted(interface.module, interface.function, self.max_trips)
        self._state, self._in_place = state, in_place
        self.state_after = state.copy() if state else interface.new_state()
        self.outcome = self._run(self._runner, inputs, self.state_after)
        functions = (interface.function, initializer_in(interface.module.ops))
        self._share = max(_rounding_share(function) for function in functions if function)
        if ROUNDS_TO_BF16 in interface.module.attributes:
            self.allow_bf16()

    def allow_bf16(self) -> None:
        """From now on, allow for the error of contractions whose operands are rounded to bf16."""
        self._share = max(self._share, _SHARES[FLOATS["bf16"]])

    def sequel(self, state: State | None = None) -> "Reference | None":
        """A second call: on the state that this one left, or on `state`, and with tied results in place.

        None if that would show nothing new, or if the function refuses it, as when a cache is full.
        """
        state = state or self.state_after
        if state is None and not self.interface.ties:
            return None
        try:
            return Reference(self.interface, self.inputs, self.constants, state=state, in_place=True)
        except Fault:
            return None

    def _run(self, runner: Runner, inputs: Sequence[np.ndarray], state: State | None = None) -> Outcome:
        copies = [np.repeat(x, 2, -1)[..., ::2] if self.strided and x.ndim else x.copy() for x in inputs]
        state = state or (self._state and self._state.copy())
        return self.interface.run(runner, copies, self.constants, state, self._in_place)

    @cached_property
    def _nudged(self) -> dict[str, Array]:
        """The outcome for inputs that are off by a few roundings. It shows how far errors are amplified."""
        random = np.random.default_rng(0)

        def nudge(array: np.ndarray) -> np.ndarray:
            if array.dtype not in (FLOATS["f32"], FLOATS["f64"], *COMPLEX.values()):
                return array
            return np.asarray(
                array * (1 + _SHARES[array.dtype] / 8 * random.uniform(-1, 1, array.shape)), array.dtype
            )

        try:
            return self._run(self._runner, [*map(nudge, self.inputs)]).named()
        except Fault:
            return self.outcome.named()

    def _slacks(self, name: str, want: np.ndarray, defined: Any) -> Iterator[float]:
        """The error to allow, and then a second opinion, which costs a run."""
        terms = max((array.size for array in self.inputs), default=1) / max(want.size, 1)
        slack = self._share * math.sqrt(max(1, terms / _SHORT_SUM)) * largest(want[defined])
        yield slack
        if self._share and want.dtype in _SHARES and (other := self._nudged[name].data).shape == want.shape:
            moved = differing(other, want, slack) & defined
            with np.errstate(all="ignore"):
                yield (slack + 4 * largest(_widened(other[moved]) - want[moved]) + np.finfo(float).tiny)

    def _wrong(self, name: str, got: np.ndarray, want: np.ndarray, defined: np.ndarray) -> np.ndarray:
        """The elements of a result that are further off than roundings explain."""
        wrong = defined
        for slack in self._slacks(name, want, defined):
            if not np.any(wrong := differing(got, want, slack) & defined):
                break
        return np.asarray(wrong)

    def mismatch(self, runner: Runner) -> str | None:
        """How another form of the function departs from this one. Undefined elements may be anything."""
        outcome = self._run(runner, self.inputs)
        theirs, ours = outcome.named(), self.outcome.named()
        if theirs.keys() != ours.keys():
            return f"there are {len(outcome.results)} results but should be {len(self.outcome.results)}"
        for name, expected in ours.items():
            got, want = np.asarray(theirs[name].data), np.asarray(expected.data)
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                return f"{name} is {type_of(got)} but should be {type_of(want)}"
            defined = np.ones(want.shape, bool) if expected.poison is None else expected.poison == 0
            if fault := undefined_element(outcome, name, theirs[name], defined):
                wanted = want[first(np.asarray((theirs[name].poison != 0) & defined))]
                return f"{fault.diagnostic.message} at {fault.diagnostic.position}, but should be {wanted!s}"
            if np.any(wrong := self._wrong(name, got, want, defined)):
                return describe(name, got, want, wrong)
        return None
