"""The state of a program as one block of bytes, which the interpreter and native code can both run on."""

import numpy as np

from iree_lite.analysis.context import ALIGNMENT, Layout
from iree_lite.interpreter.values import dtype_of, zeros

_MAX_COUNTER_BYTES = 4096
"""A larger global of integers is taken for data, such as a quantized cache."""


def aligned_bytes(size: int) -> np.ndarray:
    roomy = zeros([size + ALIGNMENT], np.dtype(np.uint8))
    return roomy[-roomy.ctypes.data % ALIGNMENT :][:size]


class State:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.bytes = aligned_bytes(layout.size)
        self.is_initialized = False
        """If not, whatever runs a function runs the initializer first."""

    def copy(self) -> "State":
        other = State(self.layout)
        if self.is_initialized:
            other.bytes[:] = self.bytes
            other.is_initialized = True
        return other

    def counters(self) -> list[slice]:
        """The bytes of the small globals of integers. Repeating a call would take them out of their range."""
        return [
            slice(slot.offset, slot.offset + slot.size)
            for slot in self.layout.slots.values()
            if dtype_of(slot.type).kind in "iub" and slot.size <= _MAX_COUNTER_BYTES
        ]
