"""--html: one page that shows the source with its remarks, what each pass changed, and the code.

The page has no script and loads nothing. A link shows its section through CSS's `:target`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from html import escape
from importlib.resources import files

from xdsl.dialects.builtin import ModuleOp

from iree_lite.analysis.schedule import KEY
from iree_lite.cli.reporting import Source
from iree_lite.compiler.inner_loops import InnerLoop, Origin
from iree_lite.dialects.upstream import func
from iree_lite.passes.base import Pass
from iree_lite.passes.schedule.configure import Configure
from iree_lite.passes.schedule.words import nests_in_words
from iree_lite.passes.syntax import spelling
from iree_lite.pipeline import Driver
from iree_lite.support.diagnostics import Diagnostic, added_as, position_of
from iree_lite.support.walking import all_ops

_MAX_COLUMNS = 1000  # A longer line holds weights.
_CONTEXT = 3
_NUMBERING = re.compile(r"(?<=%)\d+|(?<=\w)_\d+\b|(?<=\^bb)\d+")
_VIEWS = {"changes": "Changes", "all": "Changes in the whole IR", "after": "IR after the pass"}


@dataclass
class _Stage:
    """One run of a pass."""

    title: str
    before: list[str]
    after: list[str] = field(default_factory=list)
    ops: int = 0
    seconds: float = 0
    messages: list[Diagnostic] = field(default_factory=list)


@dataclass(frozen=True)
class _Nest:
    place: str
    words: str
    attribute: str


class Page:
    """Watches a driver's passes, and renders what it saw."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._stages: list[_Stage] = []
        self._nests: dict[str, list[_Nest]] = defaultdict(list)
        self._code_remarks: list[Diagnostic] = []
        self.loops: Sequence[InnerLoop] = ()
        """Those of the machine code, heaviest first."""
        self._latest: tuple[ModuleOp, list[str]] | None = None

    def before_pass(self, step: Pass, module: ModuleOp) -> None:
        lines = self._latest[1] if self._latest and self._latest[0] is module else self._print(module)
        self._stages.append(_Stage(spelling(step), lines, lines, len(all_ops(module))))

    def after_pass(self, step: Pass, module: ModuleOp) -> None:
        stage = self._stages[-1]
        stage.seconds = self._driver.latest_pass_seconds
        stage.after, stage.ops = self._print(module), len(all_ops(module))
        self._latest = module, stage.after
        if step.name == Configure.name:
            self._note_schedules(module)

    def _note_schedules(self, module: ModuleOp) -> None:
        self._nests.clear()
        for function in (op for op in all_ops(module) if isinstance(op, func.FuncOp)):
            for op, words in nests_in_words(function):
                place = str(Origin("", position_of(op), added_as(op)))
                nest = _Nest(place, words, f"{KEY} = {op.attributes[KEY]}".replace(" : i64", ""))
                self._nests[function.sym_name.data].append(nest)

    def hear(self, message: Diagnostic) -> None:
        if message.origin == "backend":
            self._code_remarks.append(message)
        elif self._stages:
            self._stages[-1].messages.append(message)

    def _print(self, module: ModuleOp) -> list[str]:
        with self._driver.stage("--html"):
            return _lines(self._driver.printer(module))

    def render(self, source: Source, assembly: str | None) -> bytes:
        stages = {f"pass{number}": stage for number, stage in enumerate(self._stages, start=1)}
        links = [_link("source", "Source and remarks")]
        sections = []
        if names := list(dict.fromkeys([*self._nests, *(loop.origin.function for loop in self.loops)])):
            links.append(_link("dispatches", "Schedules and hot loops"))
            body = "".join(_dispatch(name, self._nests[name], self.loops) for name in names)
            sections.append(_section("dispatches", "Schedules and hot loops", body))
        for anchor, stage in stages.items():
            figures = f"{stage.ops:,} ops", f"{stage.seconds * 1000:.1f} ms"
            links.append(_link(anchor, stage.title, *figures, idle=stage.before == stage.after))
            sections.append(_section(anchor, stage.title, _stage_body(stage)))
        if assembly is not None:
            links.append(_link("assembly", "Assembly"))
            sections.append(_section("assembly", "Assembly", _code(map(_row, _lines(assembly)))))
        links.append(_link("timings", "Timings"))
        sections.append(_section("timings", "Timings", _timings(self._driver.seconds)))
        speakers = stages | {"dispatches": _Stage("backend", [], messages=self._code_remarks)}
        sections.append(_section("source", source.name, _code(_annotated(source, speakers))))
        views = (
            f'<label><input type="radio" name="view" id="{key}"{" checked" * (key == "changes")}>'
            f"{text}</label>"
            for key, text in _VIEWS.items()
        )
        page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(source.name)} - iree-lite</title>
<style>
{files(__package__ or "").joinpath("page.css").read_text()}</style>
</head>
<body>
<nav>{"".join(links)}<form>{"".join(views)}</form></nav>
<main>{"".join(sections)}</main>
</body>
</html>
"""
        return page.encode(errors="replace")


def _lines(text: str) -> list[str]:
    return [
        line if len(line) <= _MAX_COLUMNS else f"{line[: _MAX_COLUMNS - 200]} ... {line[-195:]}"
        for line in text.rstrip("\n").split("\n")
    ]


def _link(anchor: str, title: str, *figures: str, idle: bool = False) -> str:
    cells = "".join(f"<small>{figure}</small>" for figure in figures)
    return f'<a href="#{anchor}" class="{"idle" * idle}"><span>{escape(title)}</span>{cells}</a>\n'


def _section(anchor: str, title: str, body: str) -> str:
    return f'<section id="{anchor}"><h1>{escape(title)}</h1>\n{body}</section>\n'


def _code(rows: Iterable[str]) -> str:
    return f'<div class="code">\n{"".join(rows)}</div>'


def _row(text: str, kind: str = "") -> str:
    return f'<pre class="{kind}">{escape(text)}</pre>\n' if kind else f"<pre>{escape(text)}</pre>\n"


def _dispatch(name: str, nests: Sequence[_Nest], loops: Sequence[InnerLoop]) -> str:
    """A function's schedules, and the loop in which it should spend the most time."""
    parts = [f"<h2>@{escape(name)}</h2>\n"]
    for nest in nests:
        parts.append(f'<p class="remark">{escape(f"{nest.place}: {nest.words}")}</p>\n')
        parts.append(_row(nest.attribute, "schedule"))
    if own := [loop for loop in loops if loop.origin.function == name]:
        hot, share = own[0], own[0].weight / sum(loop.weight for loop in own)
        size = f"{len(hot.code.instructions)} instructions, about {share:.0%} of those that its loops run"
        parts.append(f"<h3>{escape(f'Hot loop, from {hot.origin}: {size}')}</h3>\n")
        parts += [f'<p class="warning">It {escape(flaw)}.</p>\n' for flaw in hot.code.flaws()]
        parts.append(_code(map(_row, hot.code.listing)))
    return "".join(parts)


def _annotated(source: Source, stages: Mapping[str, _Stage]) -> Iterator[str]:
    """The source's lines, each followed by what the passes said about it."""
    said: dict[int, dict[str, None]] = defaultdict(dict)
    for anchor, stage in stages.items():
        for message in stage.messages:
            note = _note(message, f'<a href="#{anchor}">{escape(stage.title)}</a>')
            said[message.position.line if message.position else 1][note] = None
    for number, line in enumerate(_lines(source.text), start=1):
        yield _row(f"{number:4}  {line}")
        yield from said[number]


def _note(message: Diagnostic, lead: str) -> str:
    return f'<p class="{message.severity}">{lead} {escape(message.message)}</p>\n'


def _stage_body(stage: _Stage) -> str:
    messages = dict.fromkeys(stage.messages)
    notes = "".join(_note(m, f"line {m.position.line}:" if m.position else "") for m in messages)
    if stage.before == stage.after:
        return f"{notes}<p>This pass changed nothing.</p>{_code(_row(line, 'far') for line in stage.after)}"
    return notes + _code(_differences(stage.before, stage.after))


def _differences(before: Sequence[str], after: Sequence[str]) -> Iterator[str]:
    """Both texts in one. A line that only has other indentation or value numbers counts as unchanged."""
    old, new = ([_NUMBERING.sub("", line).strip() for line in lines] for lines in (before, after))
    for kind, old_start, old_stop, start, stop in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield from (_row(line, "removed") for line in before[old_start:old_stop])
            yield from (_row(line, "added") for line in after[start:stop])
            continue
        follows_change, precedes_change = start or old_start, stop < len(after) or old_stop < len(before)
        far = range(start + _CONTEXT * bool(follows_change), stop - _CONTEXT * precedes_change)
        for number in range(start, stop):
            if far and number == far.start:
                yield _row(f"{len(far):,} unchanged line{'s' * (len(far) > 1)}", "gap")
            yield _row(after[number], "far" if number in far else "")


def _timings(seconds: Mapping[str, float]) -> str:
    total = sum(seconds.values())
    rows = (
        f'<tr><td>{escape(name)}</td><td>{time * 1000:.1f} ms</td><td><meter value="{time / total:.3f}">'
        "</meter></td></tr>\n"
        for name, time in (*seconds.items(), ("total", total))
    )
    return f"<table>\n{''.join(rows)}</table>"
