"""Replace calls by the bodies that they call, so that fusion and tiling see across them.

    func.func private @double(%x) { %y = arith.addf %x, %x; return %y }
    %b = func.call @double(%a)      =>      %b = arith.addf %a, %a        (@double goes, once it is unused)

A body of several blocks is wrapped in an scf.execute_region.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.timeline import ancestors
from iree_lite.dialects.upstream import func, memref, scf
from iree_lite.passes.base import Pass
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, find, inline, replace
from iree_lite.support.diagnostics import missed
from iree_lite.support.limits import MAX_NESTING
from iree_lite.support.walking import all_ops, nesting_depth
from iree_lite.target.machines import Options

MAX_GROWTH = 20_000
"""The ops that one function may gain."""
MAX_EXCESS = 500
"""How many more ops than the whole module a callee may come to. Nested calls multiply exponentially."""
MAX_INLINED_NESTING = MAX_NESTING // 2
"""This leaves room for the loops of later passes, so that what they print can be read back."""


def _references(root: Operation) -> Iterator[str]:
    """The symbols that the ops under `root` name, with repeats."""
    for op in all_ops(root):
        for attribute in (*op.properties.values(), *op.attributes.values()):
            if type(attribute) is SymbolRefAttr:
                yield attribute.root_reference.data


def _recursive(callees: Mapping[str, list[str]]) -> set[str]:
    """The functions that can reach themselves. Only what a topological sort leaves over is searched."""
    sorter, suspects = TopologicalSorter(callees), set(callees)
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        suspects.difference_update(ready)
        sorter.done(*ready)

    def reaches_itself(start: str) -> bool:
        seen, pending = set(), list(callees[start])
        while pending:
            if (name := pending.pop()) in suspects and name not in seen:
                seen.add(name)
                pending += callees[name]
        return start in seen

    return set(filter(reaches_itself, suspects))


def _expanded_sizes(functions: Mapping[str, func.FuncOp], callees: Mapping[str, list[str]]) -> Counter[str]:
    """The ops of each function once its calls are inlined. `callees` has no cycles."""
    sizes = Counter[str]()
    for name in filter(functions.__contains__, TopologicalSorter(callees).static_order()):
        sizes[name] = len(all_ops(functions[name])) + sum(sizes[callee] for callee in callees.get(name, ()))
    return sizes


def why_not_inlined(call: func.CallOp, callee: func.FuncOp) -> str | None:
    if any("no_inline" in op.attributes or "no_inline" in op.properties for op in (call, callee)):
        return "no_inline asks for the call to be kept"
    runs_once = isinstance(caller := call.parent_op(), func.FuncOp) and len(caller.body.blocks) == 1
    if not runs_once and any(isinstance(op, memref.AllocaOp) for op in callee.walk()):
        return "the callee's stack allocations could pile up in a loop"
    if len(list(ancestors(call))) + nesting_depth(callee) > MAX_INLINED_NESTING:
        return f"regions would nest more than {MAX_INLINED_NESTING} deep"
    return None


def inline_call(call: func.CallOp, callee: func.FuncOp) -> list[Operation]:
    """Replace a call by a copy of the callee's body. Return the new ops, with those nested in them."""
    b, block, previous = Builder(call), call.parent, call.prev_op
    assert block is not None
    if len(callee.body.blocks) == 1:
        arguments: dict[SSAValue, SSAValue] = dict(zip(callee.body.block.args, call.operands))
        results = inline(b, callee.body.block, arguments)
    else:
        body = callee.body.clone()
        for argument, operand in zip(body.blocks[0].args, call.operands):
            argument.replace_all_uses_with(operand)
            body.blocks[0].erase_arg(argument)
        for end in [inner.last_op for inner in body.blocks]:
            if isinstance(end, func.ReturnOp):
                Builder(end).create(scf.YieldOp, end.operands)
                erase(end)
        results = b.create(scf.ExecuteRegionOp, [], call.result_types, [body]).results
    made, op = [], call.prev_op
    while op is not None and op is not previous:
        made += op.walk()
        op = op.prev_op
    replace(call, results)
    return made


def inline_calls(module: ModuleOp) -> None:
    """Inline the calls in one symbol table.

    The work starts at the functions that must stay, and goes on to those that they still call afterwards.
    So nothing is inlined into a function that is then erased.
    """
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp) and op.body.blocks}
    callees = {name: list(_references(function)) for name, function in functions.items()}
    recursive, counts = _recursive(callees), Counter(_references(module))
    sizes = _expanded_sizes(functions, {name: callees[name] for name in functions if name not in recursive})
    largest = len(all_ops(module)) + MAX_EXCESS
    pending = [
        op
        for op in reversed(module.ops)
        if not (isinstance(op, func.FuncOp) and op.sym_name.data in functions)
        or op.sym_visibility != StringAttr("private")
        or not counts[op.sym_name.data]
    ]
    kept = set(pending)
    while pending:
        caller, growth = pending.pop(), 0
        calls = list(find(caller, func.CallOp, reverse=True)) if isinstance(caller, func.FuncOp) else []
        while calls:
            call = calls.pop()
            if (callee := functions.get(name := call.callee.root_reference.data)) is None:
                continue
            if name in recursive:
                missed(call, "the callee is recursive")
            elif sizes[name] > largest:
                missed(call, "the callee's own calls would multiply it")
            elif growth > MAX_GROWTH:
                missed(call, f"the caller has already grown by {MAX_GROWTH} ops")
            elif reason := why_not_inlined(call, callee):
                missed(call, reason)
            else:
                made = inline_call(call, callee)
                growth += len(made) + 1
                calls += (op for op in made if isinstance(op, func.CallOp) and op.parent is not None)
        for name in _references(caller):
            if name in functions and functions[name] not in kept:
                kept.add(functions[name])
                pending.append(functions[name])
    for function in functions.values():
        if function not in kept:
            module.body.block.erase_op(function)


@dataclass(frozen=True)
class Inline(Pass):
    """Inline calls to defined functions that are not recursive, and drop private ones left unused."""

    name = "inline"

    def run(self, module: ModuleOp, options: Options) -> None:
        for table in [op for op in all_ops(module) if type(op) is ModuleOp]:
            inline_calls(table)
