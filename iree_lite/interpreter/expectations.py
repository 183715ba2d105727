"""IREE's check dialect, with the comparisons and the tolerances of IREE's test runner."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from iree_lite.interpreter.attributes import constant, held
from iree_lite.interpreter.machine import Machine, direct
from iree_lite.interpreter.values import Array, Fault

NAMES = tuple(
    f"check.expect_{kind}"
    for kind in ("true", "false", "all_true", "eq", "eq_const", "almost_eq", "almost_eq_const")
)
_DEFAULT_TOLERANCES = {"atol": 1e-4, "rtol": 0.0}


def _are_identical(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """Bit for bit, so that the sign of a zero counts. The bits of a NaN are unspecified."""
    bits = f"V{got.itemsize}"
    return (got.view(bits) == want.view(bits)) | ((got != got) & (want != want))


def _are_close(op: Operation, got: np.ndarray, want: np.ndarray) -> np.ndarray:
    atol, rtol = (
        np.float32(default if held(op, name) is None else held(op, name).value.data)
        for name, default in _DEFAULT_TOLERANCES.items()
    )
    wide = np.float64 if got.itemsize == 8 else np.float32
    return np.isclose(got.astype(wide), want.astype(wide), rtol, atol, equal_nan=True)


def why_unmet(op: Operation, operands: Sequence[np.ndarray]) -> str | None:
    """How the values of its operands fail an expectation, or None if it holds."""
    got, want = np.asarray(operands[0]), None
    if op.name.endswith("true"):
        good = got != 0
    elif op.name.endswith("false"):
        good, want = got == 0, np.zeros_like(got)
    else:
        want = np.asarray(constant(held(op, "value")) if op.name.endswith("_const") else operands[1])
        if got.shape != want.shape:
            return f"the shape is {list(got.shape)} but should be {list(want.shape)}"
        with np.errstate(all="ignore"):
            good = _are_close(op, got, want) if "almost" in op.name else _are_identical(got, want)
    if np.all(good):
        return None

    at = tuple(map(int, np.unravel_index(np.argmin(good), got.shape)))
    problem = f"is {got[at]!s} but should be {'true' if want is None else want[at]!s}"
    count = f"{got.size - np.count_nonzero(good)} of {got.size} elements differ"
    return f"the element at {list(at)} {problem} ({count})" if at else f"the value {problem}"


@direct(*NAMES)
def _expect(machine: Machine, op: Operation, *operands: Array) -> None:
    if problem := why_unmet(op, [machine.defined(operand) for operand in operands]):
        raise Fault(problem)
