"""MLIR's tokens, found by one regular expression that never backtracks."""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import (
    KIND_BY_PUNCTUATION_SPELLING,
    MLIRLexer,
    MLIRToken,
    MLIRTokenKind,
    StringLiteral,
)

from iree_lite.support.limits import MAX_DIGITS

_NAME = r"[A-Za-z_][\w$.]*+"
SUFFIX = r"(?:\d++|[A-Za-z$._-][\w$.-]*+)"
_STRING = r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"'
_PATTERNS = {
    "BARE_IDENT": _NAME,
    "PERCENT_IDENT": f"%{SUFFIX}",
    "punctuation": r"->|\.\.\.|\{-#|#-\}|[-:,=<>{}()\[\]+?/*|]",
    "FLOAT_LIT": r"\d++\.\d*+(?:[eE][+-]?\d++)?",
    "INTEGER_LIT": r"0x[0-9A-Fa-f]++|\d++",
    "STRING_LIT": _STRING,
    "HASH_IDENT": f"#{SUFFIX}",
    "EXCLAMATION_IDENT": f"!{SUFFIX}",
    "CARET_IDENT": rf"\^{SUFFIX}",
    "AT_IDENT": f"@(?:{_NAME}|{_STRING})",
    "EOF": r"\Z",
    "invalid": r".",
}
_TOKEN = re.compile(
    r"(?:\s++|//[^\r\n]*+)*+(?:" + "|".join(f"(?P<{name}>{rule})" for name, rule in _PATTERNS.items()) + ")",
    re.ASCII,
)
_KINDS = dict(MLIRTokenKind.__members__)


class Lexer(MLIRLexer):
    def lex(self) -> MLIRToken:
        match = _TOKEN.match(self.input.content, self.pos)
        assert match is not None and match.lastgroup is not None
        group = match.lastgroup
        start, self.pos = match.span(group)
        span = Span(start, self.pos, self.input)
        if group == "punctuation":
            return Token(KIND_BY_PUNCTUATION_SPELLING[match[group]], span)
        if group == "invalid":
            if match[group] == '"':
                raise ParseError(span, "this string has no closing quote, or an invalid escape")
            raise ParseError(span, f"unexpected character {match[group]!r}")
        if group == "INTEGER_LIT" and self.pos - start > MAX_DIGITS:
            raise ParseError(span, f"an integer may have at most {MAX_DIGITS} digits")
        if group == "STRING_LIT" and "\\" in match[group]:
            try:
                StringLiteral.from_span(span).bytes_contents.decode()
            except UnicodeDecodeError:
                group = "BYTES_LIT"
        return Token(_KINDS[group], span)
