"""Every dialect that the tools read. A dialect is imported when the text first names it."""

from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.ir import Dialect

# The name in the text: the module that defines the dialect, and its name there.
_DIALECTS = {
    "affine": ("upstream.affine_control", "Affine"),
    "arith": ("upstream.arith", "Arith"),
    "bufferization": ("upstream.bufferization", "Bufferization"),
    "cf": ("upstream.cf", "Cf"),
    "complex": ("upstream.complex", "Complex"),
    "func": ("upstream.func", "Func"),
    "linalg": ("upstream.linalg", "Linalg"),
    "llvm": ("upstream.llvm", "LLVM"),
    "math": ("upstream.math", "Math"),
    "memref": ("upstream.memref", "MemRef"),
    "ml_program": ("ml_program", "MLProgram"),
    "scf": ("upstream.scf_parallel", "Scf"),
    "tensor": ("upstream.tensor", "Tensor"),
    "transform": ("transform", "Transform"),
    "ub": ("upstream.ub", "UB"),
    "vector": ("upstream.vector", "Vector"),
    "check": ("check", "Check"),
    "flow": ("flow", "Flow"),
    "hal": ("hal", "HAL"),
    "iree_codegen": ("codegen_ops", "Codegen"),
    "iree_cpu": ("codegen", "CPU"),
    "iree_encoding": ("encoding", "Encoding"),
    "iree_linalg_ext": ("linalg_ext", "LinalgExt"),
    "iree_lite": ("own", "Own"),
    "iree_tensor_ext": ("tensor_ext", "TensorExt"),
    "stream": ("parameters", "Stream"),
    "tm_tensor": ("tm_tensor", "TMTensor"),
    "util": ("util", "Util"),
}


def _load(module: str, name: str) -> Dialect:
    return getattr(import_module(f"{__name__}.{module}"), name)


def new_context(allow_unregistered: bool = False) -> Context:
    context = Context(allow_unregistered=allow_unregistered)
    context.load_dialect(Builtin)
    for name, place in _DIALECTS.items():
        context.register_dialect(name, partial(_load, *place))
    return context
