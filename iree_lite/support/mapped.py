"""Large constants that stay in files, so that a model's weights need not fit in memory several times.

The data of such a constant is a memoryview of a read-only mapping, where others have bytes. What is
computed from it goes to a temporary file, and is mapped in turn. Whoever has read one calls `release`.
"""

import mmap
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from iree_lite.support.diagnostics import CompileError

Data = bytes | memoryview

MIN_MAPPED_BYTES = 1 << 16
"""Smaller data is kept as bytes."""
_SEGMENT_BYTES = 1 << 28
"""The least size of a temporary file, which is sparse. Each takes a file descriptor while it is in use."""
_PIECE_BYTES = 1 << 24
"""How much of a mapping is read between two releases."""

_by_hash: "weakref.WeakValueDictionary[int, memoryview]" = weakref.WeakValueDictionary()


def is_mapped(data: object) -> bool:
    return isinstance(data, memoryview) and isinstance(data.obj, mmap.mmap)


def release(data: Any) -> None:
    """Give back the memory that reading mapped data took. It is read from the file again when needed."""
    if is_mapped(data):
        data.obj.madvise(mmap.MADV_DONTNEED)


def in_pieces(parts: Iterable[Data]) -> Iterator[Data]:
    """The same bytes, in such a way that only a little of them is in memory at a time."""
    for part in parts:
        for start in range(0, len(part), _PIECE_BYTES):
            yield memoryview(part)[start : start + _PIECE_BYTES]
            release(part)


def whole_file(path: str | os.PathLike[str]) -> memoryview:
    """Raises an OSError, or a ValueError for an empty file. The view outlasts the file's name."""
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def shared(view: memoryview) -> Any:
    """A part of a mapping as the data of a constant. Equal parts give one object, so comparing is free."""
    if len(view) < MIN_MAPPED_BYTES:
        return bytes(view)
    known = _by_hash.setdefault(hash(view), view)  # A memoryview remembers its hash.
    release(view)
    pairs = zip(in_pieces([known]), in_pieces([view]))
    if known is view or (len(known) == len(view) and all(bytes(a) == bytes(b) for a, b in pairs)):
        return known
    return view


class _Segment:
    """A temporary file that is filled from its start. It lasts as long as any view of it."""

    current: "_Segment | None" = None

    def __init__(self, size: int) -> None:
        import tempfile

        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.file.truncate(size)
        self.mapping = mmap.mmap(self.file.fileno(), size, access=mmap.ACCESS_READ)
        self.end, self.process = 0, os.getpid()

    @classmethod
    def with_room(cls, size: int) -> "_Segment":
        """A forked process shares its parent's files, so it starts one of its own."""
        last = cls.current
        if last is None or last.process != os.getpid() or last.end + size > len(last.mapping):
            last = cls.current = _Segment(max(size, _SEGMENT_BYTES))
        return last

    def append(self, parts: Sequence[Data]) -> memoryview:
        start = self.end
        for piece in in_pieces(parts):
            while piece:
                written = os.pwrite(self.file.fileno(), piece, self.end)
                piece, self.end = piece[written:], self.end + written
        view = memoryview(self.mapping)[start : self.end]
        self.end += -self.end % mmap.PAGESIZE
        return view


def derived(parts: Sequence[Data], sources: Sequence[Data]) -> Any:
    """The data of a constant that was computed from `sources`, in parts. It is mapped if one of those is."""
    size = sum(map(len, parts))
    for source in sources:
        release(source)
    if size < MIN_MAPPED_BYTES or not any(map(is_mapped, sources)):
        return b"".join(parts)
    return shared(spilled(parts))


def spilled(parts: Sequence[Data]) -> memoryview:
    """The parts, one after the other in a temporary file, from the start of a page."""
    try:
        return _Segment.with_room(sum(map(len, parts))).append(parts)
    except OSError as error:
        problem = f"cannot keep packed weights in the temporary folder: {error.strerror}; TMPDIR names it"
        raise CompileError(None, problem) from None
