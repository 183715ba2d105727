"""--verify-diagnostics: match messages with the `expected-error {{text}}` comments of a test."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from iree_lite.support.diagnostics import CompileError, Diagnostic, Position

_COMMENT = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)?\s*(?=[@{])"
    r"(?:(?:@(?P<where>[+-]\d{1,9}|above|below|unknown))?\s*\{\{(?P<text>.*)\}\})?"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    written_at: Position

    def is_met_by(self, diagnostic: Diagnostic) -> bool:
        line = diagnostic.position.line if diagnostic.position else None
        same_place = (diagnostic.severity, line) == (self.severity, self.line)
        return same_place and bool(self.pattern.search(diagnostic.message))


def _expectations(text: str, filename: str) -> Iterator[_Expectation]:
    lines = enumerate(text.split("\n"), start=1)
    comments = {number: match for number, line in lines if (match := _COMMENT.search(line))}
    for number, match in comments.items():
        at, where, line = Position(filename, number, match.start() + 1), match["where"], number
        if match["text"] is None:
            raise CompileError(
                at, "expected `@+N`, `@-N`, `@above`, `@below` or nothing, and then `{{text}}`"
            )
        if where in ("above", "below"):
            while line in comments:
                line += 1 if where == "below" else -1
        else:
            line = None if where == "unknown" else number + int(where or 0)
        pieces = re.split(r"\{\{(.*?)\}\}", match["text"]) if match["regex"] else [match["text"]]
        try:
            pattern = re.compile("".join(f"({p})" if i % 2 else re.escape(p) for i, p in enumerate(pieces)))
        except re.error as error:
            raise CompileError(at, f"invalid regular expression: {error}") from None
        yield _Expectation(match["severity"], match["text"], pattern, line, at)


def discrepancies(
    text: str, filename: str, seen: Sequence[Diagnostic], is_shown: Callable[[Diagnostic], bool]
) -> list[Diagnostic]:
    """An error for each unexpected message and each unmet expectation. A remark that nothing expects
    counts only if it `is_shown`."""
    expected = list(_expectations(text, filename))
    unexpected = [
        Diagnostic("error", f"unexpected {d.severity}: {d.message}", d.position)
        for d in seen
        if is_shown(d) and not any(e.is_met_by(d) for e in expected)
    ]
    unmet = [
        Diagnostic("error", f'expected {e.severity} "{e.text}" was not produced', e.written_at)
        for e in expected
        if not any(map(e.is_met_by, seen))
    ]
    return unexpected + unmet
