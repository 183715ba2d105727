"""The ops of a script that run a pass: canonicalization, CSE, bufferization, or any pass by its name."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    FloatAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
)
from xdsl.ir import Attribute, Operation

from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.cse import CSE, eliminate_common_subexpressions, erase_unused
from iree_lite.passes.optional.bufferize import Bufferize
from iree_lite.passes.optional.canonicalize import Canonicalize, canonicalize
from iree_lite.passes.optional.transform.step import DoesNotApply, Payload, Step
from iree_lite.passes.syntax import PipelineError, parse_steps
from iree_lite.support.walking import all_ops

_FUNCTIONS = ("func.func", "util.func")
_ON_ANY_OP = {Canonicalize: canonicalize, CSE: eliminate_common_subexpressions}


def apply_patterns(step: Step) -> list[Payload]:
    """With no patterns, only dead code goes."""
    patterns = list(step.op.regions[0].block.ops)
    for pattern in patterns:
        if pattern.name != "transform.apply_patterns.canonicalization":
            raise DoesNotApply("it is not a set of patterns", pattern)
    simplify = canonicalize if patterns else erase_unused
    for root in step.operands[0]:
        simplify(root)
        if step.setting("apply_cse"):
            eliminate_common_subexpressions(root)
            simplify(root)
    return []


def apply_cse(step: Step) -> list[Payload]:
    for root in step.operands[0]:
        eliminate_common_subexpressions(root)
    return []


def _symbol_uses(root: Operation) -> set[str]:
    """The names of the symbols that the ops under an op refer to."""
    attributes = (each for op in all_ops(root) for each in (*op.properties.values(), *op.attributes.values()))
    return {each.root_reference.data for each in attributes if isinstance(each, SymbolRefAttr)}


def _name_of(function: Operation) -> str:
    name = function.get_attr_or_prop("sym_name")
    return name.data if isinstance(name, StringAttr) else ""


def _run_on_functions(step: Step, chosen: Pass, functions: Sequence[Operation]) -> Payload:
    """Passes work on modules, so the module's other functions are set aside. Returns the new functions."""
    module = functions[0].parent_op()
    for op in functions:
        if op.name not in _FUNCTIONS or op.parent_op() is not module or not isinstance(module, ModuleOp):
            raise DoesNotApply("this pass runs on a module, or on functions of one module", op)
    assert isinstance(module, ModuleOp)
    names = [_name_of(function) for function in functions]
    others = [
        op for op in module.ops if op.name in _FUNCTIONS and op not in functions and op.regions[0].blocks
    ]
    for other in others:
        if _symbol_uses(other) or _name_of(other) in _symbol_uses(module):
            raise DoesNotApply("it shares symbols with the rest, so run the pass on the module", other)

    places = [(other, list(module.ops).index(other)) for other in others]
    for other in others:
        other.detach()
    try:
        chosen.run(module, step.options)
    finally:
        for other, place in places:
            if later := list(module.ops)[place:]:
                module.body.block.insert_op_before(other, later[0])
            else:
                module.body.block.add_op(other)
    return [op for name in names for op in module.ops if _name_of(op) == name]


def _run(step: Step, chosen: Pass) -> list[Payload]:
    targets = step.operands[0]
    if rewrite := _ON_ANY_OP.get(type(chosen)):
        for target in targets:
            rewrite(target)
    elif not all(isinstance(target, ModuleOp) for target in targets):
        return [_run_on_functions(step, chosen, targets)]
    else:
        for target in targets:
            chosen.run(target, step.options)
    return [targets]


def _option_text(value: Attribute) -> str:
    if isinstance(value, ArrayAttr):
        return ",".join(map(_option_text, value.data))
    if isinstance(value, UnitAttr) or (isinstance(value, IntegerAttr) and value.type == i1):
        return "true" if isinstance(value, UnitAttr) or value.value.data else "false"
    if isinstance(value, IntegerAttr | FloatAttr):
        return str(value.value.data)
    if isinstance(value, StringAttr):
        return value.data
    raise DoesNotApply(f"{value} cannot be the value of a pass's option")


def apply_registered_pass(step: Step) -> list[Payload]:
    name = step.setting("pass_name")
    settings = " ".join(f"{key}={_option_text(value)}" for key, value in step.setting("options", {}).items())
    try:
        steps = parse_steps(f"{name}{{{settings}}}", step.host.find_pass)
    except LookupError:
        raise DoesNotApply(f"no pass is called {name!r}") from None
    except PipelineError as error:
        raise DoesNotApply(str(error)) from None
    if len(steps) != 1 or not isinstance(steps[0], Pass):
        raise DoesNotApply(f"{name!r} is not the name of one pass")
    return _run(step, steps[0])


def one_shot_bufferize(step: Step) -> list[Payload]:
    if not step.setting("bufferize_function_boundaries"):
        raise DoesNotApply("only bufferize_function_boundaries = true is supported")
    return _run(step, Bufferize())
