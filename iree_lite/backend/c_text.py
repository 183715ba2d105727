"""Pieces of C source. What comes from the input cannot break out of them."""

import re
from collections.abc import Collection, Iterator, Sequence

from iree_lite.analysis.assertions import reasons
from iree_lite.analysis.signature import c_identifier, unique_names

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
defined delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
int linux long main mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected
public register reinterpret_cast requires restrict return short signed sizeof static static_assert
static_cast std struct switch template this thread_local throw true try typedef typeid typename typeof
typeof_unqual union unix unsigned using virtual void volatile while xor xor_eq NULL"""
# Keywords, and names that the compiler, <stdint.h> or this header may have taken.
_TAKEN = "|".join([*_KEYWORDS.split(), r"\d.*|_[A-Z_].*|.*_t|[A-Z\d_]+_(MIN|MAX|C|WIDTH)|(?i:iree_lite_.*)"])
_MACROS = ("complex", "errno", "imaginary", "noreturn", "stderr", "stdin", "stdout")
"""Those of the C library's that are in lower case, and take no arguments."""


def is_taken(name: str) -> bool:
    return bool(re.fullmatch(_TAKEN, name))


def parameter_names(names: Sequence[str]) -> list[str]:
    """Distinct names that C accepts. They are in lower case, so that a user's `#define N` does no harm."""
    plain = [c_identifier(name).lower() for name in names]
    safe = [f"arg_{name.strip('_')}_" if is_taken(name) or name in _MACROS else name for name in plain]
    return unique_names(safe, ["workspace", "results"])


def c_struct(name: str, fields: Sequence[str]) -> str:
    return "typedef struct {\n" + "".join(f"  {field};\n" for field in fields) + f"}} {name};"


def c_shared_struct(name: str, fields: Sequence[str]) -> str:
    """A struct that several headers may define."""
    return f"#ifndef {name.upper()}\n#define {name.upper()}\n{c_struct(name, fields)}\n#endif\n"


def c_comment(lines: Sequence[str]) -> str:
    """Only characters that can neither end the comment nor splice a line are kept."""
    inert = (re.sub(r"[^\w ,.:;<>()\[\]@$#=?'-]|\?(?=\?)", "_", line, flags=re.ASCII) for line in lines)
    return "/* " + "\n * ".join(inert) + " */"


def c_string(text: str) -> str:
    """A C string literal. Octal escapes keep out quotes, trigraphs, line ends and all that is not ASCII."""
    escaped = re.sub(rb"[^\w ,.:;<>()\[\]=+'!-]", lambda byte: b"\\%03o" % byte[0][0], text.encode())
    return f'"{escaped.decode()}"'


def asm_label(name: str, symbol: str) -> str:
    """What follows the declaration of `name`, if its symbol is another."""
    quoted = f'\\"{symbol}\\"' if symbol[0].isdigit() else symbol
    return f' __asm__("{quoted}")' if name != symbol else ""


def reason_function(assertions: Sequence[str], name: str, taken: Collection[str]) -> Iterator[str]:
    [lookup] = unique_names([f"{name}_reason"], taken)
    yield c_comment([f"Why {name} failed, such as the message of an assertion. Null for status 0."])
    yield f"static inline const char *{lookup}(int status) {{"
    for status, text in reasons(assertions).items():
        yield f"  if (status == {status}) return {c_string(text)};"
    yield "  return 0;\n}\n"
