"""The names of a function's arguments, exactly as they were written.

xDSL drops a suffix such as `_1` from a name hint each time that it is set, so `%past_1` would become `%past`.
A mark after the suffix protects it, and is not printed.
"""

import re

from xdsl.ir import SSAValue


def set_exact_name(value: SSAValue, name: str) -> None:
    if value.name_hint and re.search(r"_\d+$", name):
        value.name_hint = f"{name}$"


def exact_name(value: SSAValue) -> str | None:
    hint = value.name_hint
    return re.sub(r"(_\d+)\$$", r"\1", hint) if hint and hint[-1] == "$" else hint
