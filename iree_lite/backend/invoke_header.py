"""The part of a header that takes a context: each `f_invoke` with its tables, and the state's initializer."""

from collections.abc import Collection, Iterator, Sequence
from math import prod

from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp
from xdsl.ir import Attribute

from iree_lite.analysis.assertions import WRONG_WEIGHTS
from iree_lite.analysis.context import INITIALIZER_NAME, WEIGHTS_BYTES
from iree_lite.analysis.signature import (
    INVOKE_SUFFIX,
    Signature,
    StateInitializer,
    c_identifier,
    invokers,
    state_initializer,
    unique_names,
)
from iree_lite.backend.c_text import asm_label, c_comment, c_string, is_taken, reason_function
from iree_lite.dialects.upstream.common import element_of, shape_of
from iree_lite.target.elements import bytes_of

_TYPES = """\
#ifndef IREE_LITE_CONTEXT
#define IREE_LITE_CONTEXT
/* The memory that a call works with. A null field, or a null context, means the object's own. */
typedef struct {
  const void *weights;
  void *state;
  void *workspace;
} iree_lite_context;

/* An argument or a result. A table of them ends with a null name. */
typedef struct {
  const char *name;
  const char *type;     /* of the elements, as in MLIR */
  int rank;
  const int64_t *shape; /* -1 for a dynamic size */
  int64_t bytes;        /* of all the elements; -1 with a dynamic size */
  int is_descriptor;    /* whether it is passed as a descriptor, and not as its elements */
  int tied_argument;    /* the argument that a result may be written over, or -1 */
} iree_lite_value;
#endif
"""
_TABLE = "__attribute__((unused)) static const"


class _Names:
    """Gives out names that C accepts, and that the header has not used."""

    def __init__(self, taken: Collection[str]) -> None:
        self.taken = set(taken)

    def new(self, wanted: str) -> str:
        [name] = unique_names([f"kernel_{wanted}_" if is_taken(wanted) else wanted], self.taken)
        self.taken.add(name)
        return name

    def of_symbol(self, symbol: str) -> str:
        return self.new(symbol) if is_taken(symbol) else symbol


def _shape(type: Attribute) -> list[int]:
    return [max(size, -1) for size in shape_of(type)]


def _tables(signature: Signature, stem: str, names: _Names) -> Iterator[str]:
    types, count = signature.arguments + signature.results, len(signature.arguments)
    sizes, pool = [size for type in types for size in _shape(type)], names.new(f"{stem}_shapes")
    yield f"{_TABLE} int64_t {pool}[] = {{{', '.join(map(str, sizes or [0]))}}};"

    rows, start = [], 0
    tied = {count + result: argument for result, argument in signature.ties if signature.kind == "plain"}
    for position, (name, type) in enumerate(zip(signature.names, types)):
        shape = _shape(type)
        size = -1 if -1 in shape else prod(shape) * bytes_of(type)
        is_descriptor = signature.kind == "ciface" and isinstance(type, MemRefType)
        fields = [c_string(name), c_string(str(element_of(type))), len(shape), f"{pool} + {start}", size]
        rows.append(", ".join(map(str, [*fields, int(is_descriptor), tied.get(position, -1)])))
        start += len(shape)

    for kind, own in (("argument", rows[:count]), ("result", rows[count:])):
        yield f"#define {names.new(f'{stem}_{kind.upper()}_COUNT')} {len(own)}"
        yield f"{_TABLE} iree_lite_value {names.new(f'{stem}_{kind}s')}[] = {{"
        yield from (f"  {{{row}}}," for row in (*own, "0, 0, 0, 0, 0, 0, -1"))
        yield "};"


def _invoker(signature: Signature, prefix: str, names: _Names) -> Iterator[str]:
    name = names.of_symbol(signature.symbol)
    if signature.assertions:
        yield c_comment([f"@{signature.name}, with a status that says which assertion failed."])
    else:
        yield c_comment([f"@{signature.name}, on a pointer to each argument and result of these tables."])
        stem = c_identifier(prefix + signature.name)
        yield from _tables(signature, stem if signature.symbol == stem + INVOKE_SUFFIX else name, names)
    parameters = "const iree_lite_context *context, void *const *arguments, void *const *results"
    yield f"int {name}({parameters}){asm_label(name, signature.symbol)};\n"
    if signature.assertions:
        yield from reason_function(signature.assertions, name, names.taken)


def _state(initializer: StateInitializer, prefix: str, names: _Names) -> Iterator[str]:
    size, name = names.new(c_identifier(f"{prefix}STATE_BYTES")), names.of_symbol(initializer.symbol)
    yield f"#define {size} {initializer.state_bytes}"
    notes = [
        f"The state is {size} bytes, aligned to 8 or better to 64. It holds no pointer, so it may be copied.",
        f"Call {INITIALIZER_NAME} before the first use of a state of your own, or to reset any.",
        "Calls that run at the same time need a state each.",
    ]
    yield c_comment(notes)
    yield f"int {name}(const iree_lite_context *context){asm_label(name, initializer.symbol)};\n"


def _weights(size: int, prefix: str, names: _Names) -> Iterator[str]:
    name = names.new(c_identifier(f"{prefix}WEIGHTS_BYTES"))
    yield f"#define {name} {size}"
    notes = [
        f"The weights are in the file that --weights wrote. Check that it has {name} bytes, map it,",
        f"and pass it as a context's weights. With any other file or none, the status is {WRONG_WEIGHTS}.",
    ]
    yield c_comment(notes) + "\n"


def invoke_declarations(module: ModuleOp, prefix: str, taken: Collection[str]) -> Sequence[str]:
    """`taken` has the names that the rest of the header declares."""
    functions, initializer = invokers(module, prefix), state_initializer(module, prefix)
    symbols = [each.symbol for each in (*functions, initializer) if each]
    names, lines = _Names([*taken, *symbols]), [_TYPES] if symbols else []
    if isinstance(size := module.attributes.get(WEIGHTS_BYTES), IntegerAttr):
        lines += _weights(size.value.data, prefix, names)
    if initializer:
        lines += _state(initializer, prefix, names)
    for signature in sorted(functions, key=lambda signature: bool(signature.assertions)):
        lines += _invoker(signature, prefix, names)
    return lines
