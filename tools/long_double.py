"""erf and erfc on arrays of long double, from the C library. NumPy has the other functions."""

import ctypes
from collections.abc import Callable

import numpy as np


class _LongDouble(ctypes.c_longdouble):
    """ctypes would round the base class to a Python float."""


def _from_libm(name: str) -> Callable[[np.ndarray], np.ndarray]:
    function = ctypes.CFUNCTYPE(_LongDouble, _LongDouble)((name, ctypes.CDLL("libm.so.6")))

    def each(x: np.ndarray) -> np.ndarray:
        arguments = (_LongDouble * len(x)).from_buffer_copy(x.astype(np.longdouble))
        return np.frombuffer(b"".join(bytes(function(argument)) for argument in arguments), np.longdouble)

    return each


erf, erfc = _from_libm("erfl"), _from_libm("erfcl")
