"""The ops of a script that find, regroup, mark and print ops, and rewrite none."""

import sys
from typing import Any

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation
from xdsl.traits import IsolatedFromAbove

from iree_lite.dialects.upstream import linalg
from iree_lite.extensions import extension_of
from iree_lite.passes.optional.transform.step import DoesNotApply, Payload, Step
from iree_lite.rewrite.editing import users
from iree_lite.support.printing import print_module

_LOOPS = ("scf.for", "scf.forall", "scf.while", "affine.for")
_INTERFACES = {
    "LinalgOp": lambda op: isinstance(op, linalg.StructuredOp),
    "TilingInterface": lambda op: isinstance(op, linalg.DestinationOp) or extension_of(op) is not None,
    "LoopLikeInterface": lambda op: op.name in _LOOPS,
}


def _only(payload: Payload) -> Any:
    if len(payload) != 1:
        raise DoesNotApply(f"it needs a handle to exactly one op, not to {len(payload)}")
    return payload[0]


def _matches(step: Step, op: Operation) -> bool:
    if op.name not in step.setting("ops", [op.name]):
        return False
    if (interface := step.setting("interface")) and not _INTERFACES[interface](op):
        return False
    if any(op.get_attr_or_prop(name) != wanted for name, wanted in step.setting("op_attrs", {}).items()):
        return False
    result_type = step.setting("filter_result_type")
    if result_type is not None and list(op.result_types) != [result_type]:
        return False
    operand_types = step.setting("filter_operand_types", list(op.operand_types))
    if len(operand_types) == 1:  # One type stands for all the operands.
        operand_types = operand_types * len(op.operands)
    return list(op.operand_types) == operand_types


def match(step: Step) -> list[Payload]:
    """Inner ops come before the op that holds them."""
    return [[op for op in _only(step.operands[0]).walk(region_first=True) if _matches(step, op)]]


def split_handle(step: Step) -> list[Payload]:
    [payload], count = step.operands, len(step.op.results)
    overflow = step.setting("overflow_result")
    if overflow is not None and not 0 <= overflow < count:
        raise DoesNotApply(f"it has no result {overflow} to overflow into")
    may_be_short = not step.setting("fail_on_payload_too_small", True)
    may_be_short |= not payload and step.setting("pass_through_empty_handle", True)
    if (len(payload) > count and overflow is None) or (len(payload) < count and not may_be_short):
        raise DoesNotApply(f"it expects {count} ops, but the handle has {len(payload)}")
    results = [payload[number : number + 1] for number in range(count)]
    if overflow is not None:
        results[overflow] += payload[count:]
    return results


def _deduplicated(step: Step, payload: Payload) -> Payload:
    return list(dict.fromkeys(payload)) if step.setting("deduplicate") else payload


def merge_handles(step: Step) -> list[Payload]:
    return [_deduplicated(step, [item for payload in step.operands for item in payload])]


def get_parent_op(step: Step) -> list[Payload]:
    nth = step.setting("nth_parent", 1)
    if nth < 1:
        raise DoesNotApply("nth_parent must be at least 1")
    parents: Payload = []
    for target in step.operands[0]:
        candidates, op = [], target
        while (op := op.parent_op()) is not None:
            is_isolated = op.has_trait(IsolatedFromAbove) or not step.setting("isolated_from_above")
            if is_isolated and op.name == step.setting("op_name", op.name):
                candidates.append(op)
        if len(candidates) >= nth:
            parents.append(candidates[nth - 1])
        elif step.setting("allow_empty_results"):
            break
        else:
            raise DoesNotApply("it has no such parent", target)
    return [_deduplicated(step, parents)]


def get_producer_of_operand(step: Step) -> list[Payload]:
    number = step.setting("operand_number")

    def producer(op: Operation) -> list[Payload]:
        if not (0 <= number < len(op.operands) and isinstance(op.operands[number].owner, Operation)):
            raise DoesNotApply(f"no op produces its operand {number}", op)
        return [[op.operands[number].owner]]

    return step.for_each(producer)


def get_consumers_of_result(step: Step) -> list[Payload]:
    if not step.operands[0]:
        return [[]]
    op, number = _only(step.operands[0]), step.setting("result_number")
    if not 0 <= number < len(op.results):
        raise DoesNotApply(f"it has no result {number}", op)
    return [users(op.results[number])]


def cast(step: Step) -> list[Payload]:
    return list(step.operands)


def constant(step: Step) -> list[Payload]:
    return [[step.setting("value")]]


def annotate(step: Step) -> list[Payload]:
    targets, name = step.operands[0], step.setting("name")
    values = step.operands[1] if len(step.operands) > 1 else [UnitAttr()]
    if len(values) not in (1, len(targets)) or any(isinstance(value, Operation) for value in values):
        raise DoesNotApply("it needs a parameter with one value, or with one for each op")
    for op, value in zip(targets, values * len(targets)):
        (op.properties if name in op.properties else op.attributes)[name] = value
    return []


def print_ops(step: Step) -> list[Payload]:
    words = [step.setting("name"), None if step.operands else "top-level"]
    print("[[[ IR printer:", *filter(None, words), "]]]", file=sys.stderr)
    for op in step.operands[0] if step.operands else [step.module]:
        print(print_module(op).rstrip(), file=sys.stderr)
    return []
