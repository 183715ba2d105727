"""Bufferize any program on tensors in one step, with the compiler's own passes."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from iree_lite.extensions import is_view_extension
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.decompose import DecomposeLinalgExt, DecomposeWinograd
from iree_lite.passes.codegen.vectorize import store_views
from iree_lite.passes.memory.bindings import BufferizeBindings
from iree_lite.passes.memory.bufferize import BufferizeFunctions
from iree_lite.passes.normalize.composites import decompose_composites
from iree_lite.passes.normalize.encodings import DropEncodings
from iree_lite.passes.normalize.generalize import generalize_unstructured
from iree_lite.passes.normalize.packed import UnpackElements
from iree_lite.passes.normalize.splats import splats_to_fills
from iree_lite.target.machines import Options


@dataclass(frozen=True)
class Bufferize(Pass):
    """Turn tensors into memrefs, at any point of the pipeline.

    Ops that have no form on memrefs are rewritten first: encodings, LinalgExt ops, pads, and all that
    --generalize rewrites but the named linalg ops. Then --unpack-elements, --bufferize-bindings and
    --bufferize-functions run.
    """

    name = "bufferize"

    def run(self, module: ModuleOp, options: Options) -> None:
        DropEncodings().run(module, options)
        decompose_composites(module)
        DecomposeLinalgExt().run(module, options)
        generalize_unstructured(module)
        splats_to_fills(module)
        UnpackElements().run(module, options)
        DecomposeWinograd().run(module, options)
        store_views(module, options, is_view_extension)
        BufferizeBindings().run(module, options)
        BufferizeFunctions(dense_arguments=False).run(module, options)
