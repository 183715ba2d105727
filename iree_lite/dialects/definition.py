"""Defining an op cheaply. A run meets few of the ops that it imports, and imports are most of its time."""

from functools import cache
from typing import Any, TypeVar

from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.parser import Parser

_Op = TypeVar("_Op", bound=IRDLOperation)


def op_definition(cls: type[_Op]) -> type[_Op]:
    """xDSL's `irdl_op_definition`, except that `assembly_format` is compiled when it is first used."""
    if (text := cls.assembly_format) is None:
        return irdl_op_definition(cls)
    defined: Any = cls
    defined.assembly_format = None
    irdl_op_definition(cls)
    program = cache(lambda: FormatProgram.from_str(text, cls.get_irdl_definition()))

    def parse(op_type: type[_Op], parser: Parser) -> _Op:
        return program().parse(parser, op_type)

    defined.format_program = staticmethod(program)
    defined.parse = classmethod(parse)
    defined.print = lambda op, printer: program().print(printer, op)
    return cls
