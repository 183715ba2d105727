"""Name each dispatch after its work, so that a profile says what ran.

export @f_dispatch_3                      export @f_dispatch_3_matmul_8x8x4_f32
func.func @f_dispatch_3               =>  func.func @f_dispatch_3_matmul_8x8x4_f32
flow.dispatch @e::@f_dispatch_3(...)      flow.dispatch @e::@f_dispatch_3_matmul_8x8x4_f32(...)
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation
from xdsl.traits import SymbolTable

from iree_lite.analysis.network import is_dispatch, uses_bindings
from iree_lite.dialects import executables, flow
from iree_lite.dialects.upstream import func, linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.graph.summary import summarize
from iree_lite.support.diagnostics import missed
from iree_lite.target.machines import Options

_KINDS = "|".join(
    [
        r"elementwise_(?:broadcast|transpose)|mat(?:mul|vec)_like|conv|reduction|horizontal_multi_contract",
        r"(?:pad_)?(?:softmax|winograd_[a-z]+_transform|gather|scatter|scan|sort|topk|arg_compare)",
        *(op.name.removeprefix("linalg.") for op in linalg.Linalg.operations),
    ]
)
_SUMMARY = (
    r"_(?:slow_memcpy|(?:pad_)?attention_[\dD]+x[\dD]+|(?:un)?pack_(?:b?f|[su]?i)\d"
    rf"|(?:unpack_)?(?:{_KINDS})_(?:[\dD]+x)*[\dD]+[_x](?:b?f\d|[su]?i\d|index))\w*$"
)


def stem_of(name: str, summary: str) -> str:
    """The name without its old summary. After `dispatch_N`, everything counts as one."""
    if numbered := re.fullmatch(r"(.*dispatch_\d+)(_.*)?", name):
        return numbered[1]
    if current := re.fullmatch(rf"(.*)_{summary}(_\d+)?", name):
        return current[1]
    return re.sub(_SUMMARY, "", name)


@dataclass(frozen=True)
class Dispatch:
    function: func.FuncOp
    exports: list[executables.ExportOp]


def dispatches_in(module: ModuleOp) -> Iterator[Dispatch]:
    """The exported functions of executables, and those outside any that use bindings or were formed."""
    for function in module.walk():
        if not isinstance(function, func.FuncOp):
            continue
        parent = function.parent_op()
        container = parent.parent_op() if parent else None
        if isinstance(container, executables.ContainerOp):
            exports = [op for op in container.body.ops if isinstance(op, executables.ExportOp)]
            if exports := [op for op in exports if op.function_name == function.sym_name.data]:
                yield Dispatch(function, exports)
        elif is_dispatch(function) or uses_bindings(function):
            yield Dispatch(function, [])


def _name_of(op: Operation) -> str | None:
    name = op.get_attr_or_prop("sym_name")
    return name.data if isinstance(name, StringAttr) else None


def choose_names(summaries: list[tuple[Dispatch, str]]) -> dict[Operation, str]:
    """The new name of each function and export. Names that differed still do."""
    groups = [[dispatch.function, *dispatch.exports[:1]] for dispatch, _ in summaries]
    renamed = {op for group in groups for op in group}
    blocks = {op.parent for op in renamed}
    taken = {_name_of(op) for block in blocks if block for op in block.ops if op not in renamed}
    chosen: dict[tuple[str, str], str] = {}
    names: dict[Operation, str] = {}
    for (dispatch, summary), group in zip(summaries, groups):
        old = dispatch.function.sym_name.data
        summary = re.sub(r"\W", "_", summary)
        key = old, summary
        if key not in chosen:
            wanted = f"{stem_of(old, summary)}_{summary}"
            candidates = (f"{wanted}_{number}" if number else wanted for number in count())
            chosen[key] = next(name for name in candidates if name not in taken)
            taken.add(chosen[key])
        names |= dict.fromkeys(group, chosen[key])
    return names


def _redirected(attribute: Any, references: Mapping[Attribute, Attribute]) -> Attribute:
    """The attribute, with each symbol reference in it replaced as `references` says."""
    if isinstance(attribute, ArrayAttr):
        return ArrayAttr(_redirected(item, references) for item in attribute)
    if isinstance(attribute, DictionaryAttr):
        return DictionaryAttr({key: _redirected(item, references) for key, item in attribute.data.items()})
    return references.get(attribute, attribute) if isinstance(attribute, SymbolRefAttr) else attribute


def _redirect_within(op: Operation, references: Mapping[Attribute, Attribute]) -> None:
    """Update the references that are looked up in the symbol table `op`."""
    for child in (child for region in op.regions for block in region.blocks for child in block.ops):
        for attributes in child.properties, child.attributes:
            # An export's function_ref is looked up in the module beside it.
            for key in attributes.keys() - {"function_ref"}:
                attributes[key] = _redirected(attributes[key], references)
        if not child.has_trait(SymbolTable, value_if_unregistered=False):
            _redirect_within(child, references)


def rename(names: Mapping[Operation, str]) -> None:
    """Rename symbols, and every reference to them from their own symbol table or from one around it."""
    references: dict[Operation, dict[Attribute, Attribute]] = {}
    for symbol, name in names.items():
        path: list[str] = []
        op = symbol
        while (table := op.parent_op()) is not None and (step := _name_of(op)) is not None:
            path.insert(0, step)
            old, new = (SymbolRefAttr(steps[0], steps[1:]) for steps in (path, [*path[:-1], name]))
            references.setdefault(table, {})[old] = new
            op = table
    for table, changes in references.items():
        _redirect_within(table, changes)
    for symbol, name in names.items():
        symbol.properties["sym_name"] = StringAttr(name)


@dataclass(frozen=True)
class AnnotateDispatches(Pass):
    """Name each dispatch after its costliest op and what is fused with it.

    With `formed`, only the private functions that --form-dispatches made.
    """

    name = "annotate-dispatches"
    formed: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        summaries: list[tuple[Dispatch, str]] = []
        for dispatch in dispatches_in(module):
            if self.formed and not is_dispatch(dispatch.function):
                continue
            if summary := summarize(dispatch.function):
                summaries.append((dispatch, summary))
            else:
                missed(dispatch.function, "the dispatch has no op to name it after")
        rename(choose_names(summaries))
        for dispatch, _ in summaries:
            for export in dispatch.exports:
                if isinstance(export, flow.ExportOp):
                    export.function_ref = SymbolRefAttr(dispatch.function.sym_name.data)
