"""Programs in which any of the sizes may be left to run time, to be timed beside their static twins."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.programs import Function, Program, tensor

_ADD = "%y = arith.addf %a, %b : f32"
_BIAS_AND_RELU = "%sum = arith.addf %a, %b : f32; %y = arith.maximumf %sum, %zero : f32"


class Sized(Function):
    """A function whose axes are letters. Those in `dynamic` are `?` in its types."""

    def __init__(self, sizes: dict[str, int], dynamic: str, **arguments: str) -> None:
        self.sizes, self.dynamic, self.axes = sizes, dynamic, arguments
        super().__init__(**{name: self.type(axes) for name, axes in arguments.items()})
        self.types["%zero"] = "f32"
        self.values: dict[str, str] = {}
        for name, axes in reversed(arguments.items()):
            self.values |= zip((axis for axis in axes if axis in dynamic), self.dims(f"%{name}"))

    def type(self, axes: str) -> str:
        return tensor(["?" if axis in self.dynamic else self.sizes[axis] for axis in axes])

    def blank(self, axes: str) -> str:
        return self.empty(self.type(axes), *(self.values[axis] for axis in axes if axis in self.dynamic))

    def cleared(self, axes: str) -> str:
        return self.named("linalg.fill", ["%zero"], self.blank(axes))

    def program(self, result: str, numpy: Callable[..., Any], flops: int = 0) -> Program:
        shapes = [[self.sizes[axis] for axis in axes] for axes in self.axes.values()]
        return Program(self.returning(result), flops, numpy, shapes=shapes)


def relu(m: int, n: int, dynamic: str = "") -> Program:
    f = Sized({"m": m, "n": n}, dynamic, x="mn")
    result = f.generic("mn->mn", ["%x", f.blank("mn")], "%y = arith.maximumf %a, %zero : f32")
    return f.program(result, lambda x: np.maximum(x, 0))


def bias(m: int, n: int, dynamic: str = "") -> Program:
    f = Sized({"m": m, "n": n}, dynamic, x="mn", bias="n")
    return f.program(f.generic("mn,n->mn", ["%x", "%bias", f.blank("mn")], _ADD), np.add)


def row_sums(m: int, n: int, dynamic: str = "") -> Program:
    f = Sized({"m": m, "n": n}, dynamic, x="mn")
    return f.program(f.generic("mn->m", ["%x", f.cleared("m")], _ADD), lambda x: x.sum(1))


def column_sums(m: int, n: int, dynamic: str = "") -> Program:
    f = Sized({"m": m, "n": n}, dynamic, x="mn")
    return f.program(f.generic("mn->n", ["%x", f.cleared("n")], _ADD), lambda x: x.sum(0))


def matmul(m: int, n: int, k: int, dynamic: str = "") -> Program:
    """With a bias and a ReLU."""
    f = Sized({"m": m, "n": n, "k": k}, dynamic, x="mk", w="kn", bias="n")
    product = f.named("linalg.matmul", ["%x", "%w"], f.cleared("mn"))
    result = f.generic("mn,n->mn", [product, "%bias", f.blank("mn")], _BIAS_AND_RELU)
    return f.program(result, lambda x, w, bias: np.maximum(x @ w + bias, 0), 2 * m * n * k)
