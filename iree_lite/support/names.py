"""The names of a function's arguments, exactly as they were written.

xDSL drops a suffix such as `_1` from a name hint each time that it is set, so `%past_1` would become `%past`.
A mark after the suffix protects it, and is not printed.
"""

import re
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, NameLoc, StringAttr
from xdsl.ir import BlockArgument, Operation, SSAValue

NAME = "iree.abi.name"
NAME_ATTRIBUTES = (NAME, "ml_program.identifier")


def set_exact_name(value: SSAValue, name: str) -> None:
    if value.name_hint and re.search(r"_\d+$", name):
        value.name_hint = f"{name}$"


def exact_name(value: SSAValue) -> str | None:
    hint = value.name_hint
    return re.sub(r"(_\d+)\$$", r"\1", hint) if hint and hint[-1] == "$" else hint


def _located_name(function: Operation, argument: BlockArgument) -> StringAttr | None:
    """The name in the location of an argument that has only a number. The function's own does not count."""
    location, is_numbered = argument.location, re.fullmatch(r"(arg\d+)?", exact_name(argument) or "")
    return (
        location.desc
        if is_numbered and isinstance(location, NameLoc) and location != function.location
        else None
    )


def keep_located_names(op: Operation) -> None:
    """For an op that was just parsed: `%arg0: f32 loc("x")` becomes `%arg0: f32 {iree.abi.name = "x"}`.

    IREE leaves that location on the op that imports the argument, which is parsed before its function.
    """
    if op.name == "hal.tensor.import":
        for view in op.operands[:1]:
            if isinstance(view, BlockArgument) and isinstance(op.location, NameLoc):
                view.location = op.location
    if op.name not in ("func.func", "util.func") or (entry := op.regions[0].first_block) is None:
        return
    names = [_located_name(op, argument) for argument in entry.args]
    marks: Any = op.properties.get("arg_attrs") or ArrayAttr([DictionaryAttr({})] * len(names))
    is_valid = isinstance(marks, ArrayAttr) and all(isinstance(each, DictionaryAttr) for each in marks)
    if not any(names) or not is_valid or len(marks) != len(names):
        return
    op.properties["arg_attrs"] = ArrayAttr(
        each
        if name is None or each.data.keys() & NAME_ATTRIBUTES
        else DictionaryAttr({**each.data, NAME: name})
        for each, name in zip(marks, names)
    )
