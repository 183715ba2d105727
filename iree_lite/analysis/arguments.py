"""What the input says about a function's arguments and results besides their types: names, and ties.

A result is *tied* to an argument if the caller may have it written over that argument.
"""

import re
from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Attribute, Operation

from iree_lite.support.diagnostics import CompileError
from iree_lite.support.names import NAME_ATTRIBUTES, exact_name

OUTPUT = "iree.abi.output"
"""On an argument: the number of the result that is tied to it."""
RESULT = "bufferize.result"
"""On an argument that is a buffer for what used to be a result."""

_Marks = Mapping[str, Attribute]


def marks_of(function: Operation) -> tuple[list[_Marks], list[_Marks]]:
    """The attributes of each argument and of each result, whether or not the function is bufferized."""
    type: Any = function.properties["function_type"]

    def listed(key: str, count: int) -> list[_Marks]:
        dictionaries: Any = function.properties.get(key)
        return [each.data for each in dictionaries] if dictionaries else [{}] * count

    parameters = listed("arg_attrs", len(type.inputs))
    buffers = [marks for marks in parameters if RESULT in marks]
    return parameters[: len(parameters) - len(buffers)], buffers + listed("res_attrs", len(type.outputs))


def _given_name(marks: _Marks) -> str | None:
    return next(
        (name.data for key in NAME_ATTRIBUTES if isinstance(name := marks.get(key), StringAttr)), None
    )


def _distinct(given: list[str | None], stem: str) -> list[str]:
    """A name that is missing or not the only one of its kind gives way to the stem and the position."""

    def is_usable(name: str) -> bool:
        return given.count(name) == 1 and not re.fullmatch(rf"{stem}\d+", name)

    return [name if name and is_usable(name) else f"{stem}{number}" for number, name in enumerate(given)]


def argument_names(function: Operation) -> list[str]:
    """An attribute gives the name, or else the SSA value does."""
    values = function.regions[0].blocks[0].args
    pairs = zip(marks_of(function)[0], values)
    return _distinct([_given_name(marks) or exact_name(value) for marks, value in pairs], "arg")


def result_names(function: Operation) -> list[str]:
    return _distinct([*map(_given_name, marks_of(function)[1])], "result")


def ties(function: Operation) -> dict[int, int]:
    """The position of the argument that each tied result is tied to."""
    arguments, results = marks_of(function)
    found: dict[int, int] = {}
    for position, marks in enumerate(arguments):
        if OUTPUT not in marks:
            continue
        number = mark.value.data if isinstance(mark := marks[OUTPUT], IntegerAttr) else -1
        if not 0 <= number < len(results) or number in found:
            raise CompileError(function, f"each '{OUTPUT}' must be the number of another result")
        found[number] = position
    return found
