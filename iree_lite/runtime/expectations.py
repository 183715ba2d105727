"""Evaluating the check dialect in compiled code. Each expectation becomes a call back into Python.

check.expect_eq(%a, %b) : tensor<4xi32>    =>    call @iree_lite_expect_0(to_buffer %a, to_buffer %b)
"""

import ctypes
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType, UnitAttr
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from iree_lite.analysis.signature import CIFACE_PREFIX
from iree_lite.analysis.values import is_tensor
from iree_lite.dialects.upstream import func, tensor
from iree_lite.interpreter.bits import bits_in, with_bits
from iree_lite.interpreter.expectations import NAMES, why_unmet
from iree_lite.interpreter.values import Fault, dtype_of, element_of
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.runtime.descriptors import described
from iree_lite.support.walking import all_ops
from iree_lite.target.elements import bits_of
from iree_lite.target.machines import Options


def expectations_in(root: Operation) -> list[Operation]:
    return [op for op in all_ops(root) if op.name in NAMES]


def _elements(address: int, type: Any) -> np.ndarray:
    """The contents of the memref whose descriptor is at an address, as the interpreter would hold them."""
    words = (ctypes.c_int64 * (3 + 2 * type.get_num_dims())).from_address(address)
    dtype, element = dtype_of(type), element_of(type)
    array = described(list(words), dtype).copy()
    has_spare_bits = dtype.kind != "b" and bits_of(element) < 8 * dtype.itemsize
    return np.asarray(with_bits(bits_in(array, element), element)) if has_spare_bits else array


@dataclass(frozen=True)
class Expectations(Pass):
    """Replace each expectation by a call. The code then needs `imports`, and must not outlive this object."""

    name = "call-expectations"

    imports: dict[str, int] = field(default_factory=dict, init=False)
    _callbacks: list[Any] = field(default_factory=list, init=False)
    _failures: list[BaseException] = field(default_factory=list, init=False)

    def run(self, module: ModuleOp, options: Options) -> None:
        for number, op in enumerate(expectations_in(module)):
            self._call_back(module, op, f"iree_lite_expect_{number}")

    def _call_back(self, module: ModuleOp, op: Operation, name: str) -> None:
        b, buffers = Builder(op), []
        for value in op.operands:
            whole = (
                value
                if is_tensor(value)
                else b.pure(tensor.FromElementsOp, [value], TensorType(value.type, []))
            )
            buffers.append(shaped.to_buffer(b, whole))
        types = [buffer.type for buffer in buffers]
        b.insert(func.CallOp(name, buffers, []))
        declaration = func.FuncOp.external(name, types, [])
        declaration.attributes["llvm.emit_c_interface"] = UnitAttr()
        module.body.block.add_op(declaration)
        Rewriter.erase_op(op)

        callback = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(types))(partial(self._evaluate, op, types))
        self._callbacks.append(callback)
        self.imports[CIFACE_PREFIX + name] = ctypes.cast(callback, ctypes.c_void_p).value or 0

    def _evaluate(self, op: Operation, types: list[Any], *addresses: int) -> None:
        try:
            if problem := why_unmet(op, [*map(_elements, addresses, types)]):
                raise Fault(f"{op.name}: {problem}", at=op)
        except BaseException as failure:  # It cannot pass through compiled code, and must not be lost.
            self._failures.append(failure)

    def settle(self) -> None:
        """Raise the first failure since this was last called."""
        failures = self._failures.copy()
        self._failures.clear()
        if failures:
            raise failures[0]
