"""The pure function: a dispatch, its passes and their settings go in, and machine code comes out.

It sees neither the dispatch's name, nor its weights, nor its callers. What the callers have to know comes
back beside the code: how to pack the weights, and how much workspace to pass.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.signature import takes_workspace
from iree_lite.backend import elf
from iree_lite.backend.emit import compile_unit
from iree_lite.backend.units import Division, whole_unit
from iree_lite.compiler.settings import Settings
from iree_lite.dialects import new_context
from iree_lite.dialects.upstream import func
from iree_lite.passes.graph.fold_constants import FoldConstants, hoist_weights
from iree_lite.passes.graph.weights import Packing, Recipe
from iree_lite.passes.memory.workspace import workspace_of
from iree_lite.passes.syntax import Step
from iree_lite.pipeline import BACKEND, Driver
from iree_lite.support.attribute_parsing import AttributeParser
from iree_lite.support.parsing import parse_module
from iree_lite.support.printing import print_module
from iree_lite.support.walking import all_ops, sort_uses


@dataclass(frozen=True)
class CompiledDispatch:
    object_code: bytes
    packings: Sequence[Packing]
    """What turns the arguments of a call into those that the code takes."""
    workspace_bytes: AffineMap | None
    """If the code takes scratch memory before those arguments: its size, as a map from the dynamic sizes."""

    def to_bytes(self) -> bytes:
        """A line of JSON, in which a recipe is MLIR text, and then the object."""
        packings = [
            {"recipes": [_recipe_to_json(recipe) for recipe in packing.recipes], "kept": packing.kept}
            for packing in self.packings
        ]
        workspace = None if self.workspace_bytes is None else str(self.workspace_bytes)
        line = json.dumps({"packings": packings, "workspace_bytes": workspace})
        return line.encode() + b"\n" + self.object_code

    @staticmethod
    def from_bytes(data: bytes) -> "CompiledDispatch":
        line, _, object_code = data.partition(b"\n")
        fields = json.loads(line)
        packings = [
            Packing([_recipe_from_json(*recipe) for recipe in packing["recipes"]], packing["kept"])
            for packing in fields["packings"]
        ]
        text = fields["workspace_bytes"]
        workspace = None if text is None else AttributeParser(new_context(), text, "").parse_affine_map()
        return CompiledDispatch(object_code, packings, workspace)


def _recipe_to_json(recipe: Recipe) -> list[object]:
    return [print_module(ModuleOp([recipe.function.clone()])), recipe.sources, list(recipe.trips)]


def _recipe_from_json(text: str, sources: list[int | None], trips: list[int]) -> Recipe:
    [function] = parse_module(new_context(), text, "<recipe>").ops
    assert isinstance(function, func.FuncOp)
    function.detach()
    return Recipe(function, sources, trips)


def isolated(dispatch: func.FuncOp) -> ModuleOp:
    """A copy of a dispatch in a module of its own, without the names that say where it came from."""
    copy = dispatch.clone()
    copy.sym_name = StringAttr("dispatch")
    for op in all_ops(copy):
        arguments = (argument for region in op.regions for block in region.blocks for argument in block.args)
        for value in (*op.results, *arguments):
            value.name_hint = None
    sort_uses(copy)
    return ModuleOp([copy])


def compile_dispatch(
    module: ModuleOp, steps: Sequence[Step], settings: Settings, driver: Driver
) -> CompiledDispatch:
    """Compile the one dispatch of a module, which is used up. The driver only times the passes."""
    [function] = module.ops
    assert isinstance(function, func.FuncOp)
    packings: list[Packing] = []
    for step in steps:
        if isinstance(step, FoldConstants):
            with driver.stage(f"--{step.name}"):
                packings.append(hoist_weights(function))
        else:
            driver.run([step], module, settings.options_for(step))
        function = next((op for op in module.ops if isinstance(op, func.FuncOp)), function)
    with driver.stage(BACKEND):
        division = Division(whole_unit(module))
        [lowered] = division.dispatches
        code = compile_unit(division.dispatch_unit(lowered), settings.codegen_options)
        workspace = workspace_of(function) if takes_workspace(function) else None
        return CompiledDispatch(bytes(elf.write(code)), packings, workspace)
