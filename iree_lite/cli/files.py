"""Reading the input, and writing outputs so that a failure leaves the old files whole."""

import os
import re
import sys
from codecs import getincrementaldecoder
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from io import IncrementalNewlineDecoder
from pathlib import Path
from typing import BinaryIO

from iree_lite.support.diagnostics import CompileError, Position
from iree_lite.support.mapped import Data, in_pieces
from iree_lite.support.parsing import without_colours
from iree_lite.support.signals import uninterrupted

STANDARD_STREAM = "-"
_CHUNK_BYTES = 1 << 24


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_STREAM else path


def read_text(path: str) -> str:
    name = display_name(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else open(path, "rb") as stream:
            return without_colours(_decoded(stream, name))
    except OSError as error:
        raise CompileError(None, f"cannot read {name}: {error.strerror}") from None


def _decoded(stream: BinaryIO, name: str) -> str:
    """The text grows in place. Reading the bytes whole would hold a model's inline weights once more."""
    decoder = IncrementalNewlineDecoder(getincrementaldecoder("utf-8-sig")(), translate=True)
    text = ""
    try:
        for data in iter(partial(stream.read, _CHUNK_BYTES), b""):
            if not text and data.startswith(b"ML\xefR"):
                cure = "print it as text first, with `iree-opt FILE -o text.mlir`"
                raise CompileError(Position(name, 1, 1), f"this is MLIR bytecode; {cure}")
            text += decoder.decode(data)
            if len(data) < _CHUNK_BYTES:  # A terminal would wait for a second end.
                break
        text += decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        lines = (text.encode() + error.object[: error.start]).split(b"\n")
        cure = "convert it first, with `iconv -f ENCODING -t UTF-8`"
        raise CompileError(
            Position(name, len(lines), len(lines[-1]) + 1), f"this is not UTF-8 text; {cure}"
        ) from None
    return text


def make_rule(target: str, inputs: Iterable[str | Path]) -> bytes:
    """A depfile, as make, Ninja and CMake read it. An input that is later deleted stops no build."""

    def escaped(path: str | Path) -> str:
        return re.sub(r"([ \t#:])", r"\\\1", str(path)).replace("$", "$$")

    names = [escaped(path) for path in inputs]
    lines = [f"{escaped(target)}: {' '.join(names)}", *(f"{name}:" for name in names[1:])]
    return os.fsencode("\n".join(lines) + "\n")


def _is_replaceable(path: str) -> bool:
    """Whether a new file may be renamed over this one: not over a device, a pipe or a descriptor."""
    if path == STANDARD_STREAM or path.startswith(("/dev/std", "/dev/fd/", "/proc/")) or path.endswith("/"):
        return False
    return os.path.isfile(path) or not os.path.exists(path)


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "the standard output" if path == STANDARD_STREAM else path
        raise CompileError(None, f"cannot write {name}: {error.strerror}") from None


def write_outputs(outputs: Mapping[str, Data | list[Data]]) -> None:
    """Write all of the files or none of them. Streams go first, because they may block or fail."""
    pieces = {path: in_pieces(data if isinstance(data, list) else [data]) for path, data in outputs.items()}
    files = {path: data for path, data in pieces.items() if _is_replaceable(path)}
    for path in (path for path in outputs if path not in files):
        with (
            _writing(path),
            nullcontext(sys.stdout.buffer) if path == STANDARD_STREAM else open(path, "ab") as stream,
        ):
            for piece in pieces[path]:
                stream.write(piece)
            stream.flush()
    staged = {
        path: Path(os.path.realpath(path)).with_name(f".iree-lite-{os.urandom(8).hex()}") for path in files
    }
    with uninterrupted():
        try:
            for path, temporary in staged.items():
                with _writing(path), temporary.open("wb") as stream:
                    stream.writelines(files[path])
            for path, temporary in staged.items():
                with _writing(path):
                    temporary.replace(os.path.realpath(path))
        finally:
            for temporary in filter(os.path.exists, staged.values()):
                temporary.unlink()
