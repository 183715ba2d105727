"""How passes and their options are spelled: `a,b{sizes=3,5 peel=false},repeat{max=8}(c,d)`."""

import dataclasses
import re
import typing
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from iree_lite.passes.base import Pass


class PipelineError(ValueError):
    """A misspelt pipeline or pass option. Commands treat it as bad usage."""


@dataclass(frozen=True)
class Repeat:
    """Run a group of passes until the IR stops changing, at most `max` times."""

    name: ClassVar[str] = "repeat"
    steps: tuple["Step", ...]
    max: int = 8


Step = Pass | Repeat

_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}

# For each type that an option may have: what to call it in a message, and how to read it.
_READERS: dict[Any, tuple[str, Callable[[str], Any]]] = {
    bool: ("true or false", lambda text: _BOOLEANS[text]),
    int: ("an integer", int),
    float: ("a number", float),
    str: ("a string", str),
    tuple[int, ...]: (
        "integers between commas",
        lambda text: tuple(map(int, text.split(","))) if text else (),
    ),
}

# MLIR says which ops a pass is nested under. Here every pass runs on the whole module.
_NESTING = {"builtin.module", "func.func", "util.func", "hal.executable", "hal.executable.variant", "any"}


def parse_steps(text: str, find_pass: Callable[[str], type[Pass]]) -> list[Step]:
    tokens = deque(re.findall(r"\{[^{}]*\}|[\w.-]+|\S", text))

    def accept(token: str) -> bool:
        return bool(tokens and tokens[0] == token and tokens.popleft())

    def expected(what: str) -> PipelineError:
        return PipelineError(f"expected {what} at {repr(tokens[0]) if tokens else 'the end'} in '{text}'")

    def sequence() -> list[Step]:
        steps = element() if tokens and tokens[0] != ")" else []
        while accept(","):
            steps += element()
        return steps

    def element() -> list[Step]:
        if not tokens or not re.match(r"\w", tokens[0]):
            raise expected("the name of a pass")
        name = tokens.popleft()
        settings = tokens.popleft()[1:-1] if tokens and tokens[0].endswith("}") else ""
        if name != "repeat" and name not in _NESTING:
            return [_instantiate(find_pass(name), name, settings)]
        if not accept("("):
            raise expected("'('")
        steps = sequence()
        if not accept(")"):
            raise expected("',' or ')'")
        return [_instantiate(Repeat, name, settings, steps=tuple(steps))] if name == "repeat" else steps

    steps = sequence()
    if tokens:
        raise expected("','")
    return steps


def _instantiate(cls: type, name: str, settings: str, **given: Any) -> Any:
    types = typing.get_type_hints(cls)
    known = {_option_name(f): f.name for f in dataclasses.fields(cls) if f.name not in given}
    for setting in settings.split():
        key, _, value = setting.partition("=")
        if key not in known:
            raise PipelineError(f"{name} has no option '{key}'; it has {', '.join(known) or 'none'}")
        hint = types[known[key]]
        readers = [_READERS[t] for t in (hint, *typing.get_args(hint)) if t in _READERS]
        if not readers:
            raise PipelineError(f"option '{key}' of {name} has a type that cannot be written in a flag")
        kind, read = readers[0]
        try:
            given[known[key]] = read(value)
        except (KeyError, ValueError):
            raise PipelineError(f"option '{key}' of {name} takes {kind}, not '{value}'") from None
    try:
        return cls(**given)
    except (TypeError, ValueError) as error:  # An option is missing, or __post_init__ refuses one.
        raise PipelineError(f"{name}: {error}") from None


def _option_name(field: dataclasses.Field[Any]) -> str:
    return field.name.replace("_", "-")


def _setting(field: dataclasses.Field[Any], value: Any) -> str:
    if value is None or value is dataclasses.MISSING:
        value = ()
    if isinstance(value, bool):
        value = str(value).lower()
    return f"{_option_name(field)}={','.join(map(str, value)) if isinstance(value, tuple) else value}"


def default_settings(cls: type[Pass]) -> list[str]:
    """Each option of a pass, as `key=default`."""
    return [_setting(field, field.default) for field in dataclasses.fields(cls)]


def passes_in(steps: Iterable[Step]) -> Iterator[Pass]:
    for step in steps:
        yield from passes_in(step.steps) if isinstance(step, Repeat) else [step]


def spelling(step: Step) -> str:
    """The text that `parse_steps` reads as this pass with these options."""
    if isinstance(step, Repeat):
        return f"repeat{{max={step.max}}}({','.join(map(spelling, step.steps))})"
    values = ((field, getattr(step, field.name)) for field in dataclasses.fields(step))
    settings = " ".join(_setting(field, value) for field, value in values if value != field.default)
    return f"{step.name}{{{settings}}}" if settings else step.name
