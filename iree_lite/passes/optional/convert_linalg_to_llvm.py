"""Take a bufferized program to the LLVM dialect in one step, with the compiler's own passes."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from iree_lite.analysis.values import is_tensor
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.decompose import DecomposeWinograd
from iree_lite.passes.codegen.vectorize import Vectorize
from iree_lite.passes.llvm.convert_to_llvm import ConvertToLLVM
from iree_lite.passes.llvm.expand_math import ExpandMath
from iree_lite.passes.llvm.expand_narrow_floats import ExpandNarrowFloats
from iree_lite.passes.llvm.lowering import cannot_lower
from iree_lite.passes.normalize.generalize import Generalize
from iree_lite.passes.normalize.ranges import lower_ranges
from iree_lite.passes.optional.bufferize import Bufferize
from iree_lite.passes.optional.library_calls import ConvertLinalgToLibraryCalls
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options

# A softmax or a Winograd transform keeps its intermediate values in tensors, hence Bufferize.
_STEPS = (Generalize, DecomposeWinograd, Vectorize, Bufferize, ExpandNarrowFloats, ExpandMath, ConvertToLLVM)


@dataclass(frozen=True)
class ConvertLinalgToLLVM(Pass):
    """Lower a program on memrefs, with its linalg ops, ranges and views, to the LLVM dialect.

    Linalg ops become vector loops. With `library-calls`, those that have a library name become calls.
    """

    name = "convert-linalg-to-llvm"
    library_calls: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in all_ops(module):
            if any(map(is_tensor, (*op.operands, *op.results))):
                raise cannot_lower(op, "it works on tensors; run --bufferize first")
        if self.library_calls:
            lower_ranges(module)
            ConvertLinalgToLibraryCalls().run(module, options)
        for step in _STEPS:
            step().run(module, options)
