"""Large constants that stay in files, so that a model's weights need not fit in memory several times.

The data of such a constant is a memoryview of a read-only mapping, where others have bytes. What is
computed from it goes to a temporary file, and is mapped in turn. Whoever has read one calls `release`.

xDSL hashes a constant's data, which brings all of a memoryview into memory at once. So the data of a
huge constant is a mapping of its own instead, which is hashed and compared by its identity.
"""

import mmap
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from iree_lite.support.diagnostics import CompileError

Data = bytes | memoryview | mmap.mmap

MIN_MAPPED_BYTES = 1 << 16
"""Smaller data is kept as bytes."""
HUGE_BYTES = 1 << 27
"""Data of this size has a temporary file to itself. Other data shares one, as each takes a descriptor."""
PIECE_BYTES = 1 << 24
"""How much of a mapping is read between two releases."""

_known: "weakref.WeakValueDictionary[object, Any]" = weakref.WeakValueDictionary()
"""The data of the mapped constants, by its hash or its digest."""


def mapping_of(data: Any) -> mmap.mmap | None:
    """The mapping behind some data, or behind a NumPy array of it."""
    while data is not None and not isinstance(data, mmap.mmap):
        data = data.obj if isinstance(data, memoryview) else getattr(data, "base", None)
    return data


def is_mapped(data: object) -> bool:
    return mapping_of(data) is not None


def release(data: object) -> None:
    """Give back the memory that reading mapped data took. It is read from the file again when needed."""
    if (mapping := mapping_of(data)) is not None:
        mapping.madvise(mmap.MADV_DONTNEED)


def in_pieces(parts: Iterable[Data]) -> Iterator[memoryview]:
    """The same bytes, in such a way that only a little of them is in memory at a time."""
    for part in parts:
        for start in range(0, len(part), PIECE_BYTES):
            yield memoryview(part)[start : start + PIECE_BYTES]
            release(part)


def whole_file(path: str | os.PathLike[str]) -> memoryview:
    """Raises an OSError, or a ValueError for an empty file. The view outlasts the file's name."""
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def shared(view: memoryview) -> Any:
    """A part of a mapping as the data of a constant. Equal parts give one object, so comparing is free."""
    if len(view) < MIN_MAPPED_BYTES:
        return bytes(view)
    if len(view) >= HUGE_BYTES:
        return _shared_mapping(view)
    known = _known.setdefault(hash(view), view)  # A memoryview remembers its hash.
    release(view)
    pairs = zip(in_pieces([known]), in_pieces([view]))
    if known is view or (len(known) == len(view) and all(bytes(a) == bytes(b) for a, b in pairs)):
        return known
    return view


def _shared_mapping(view: memoryview) -> Any:
    from hashlib import sha256

    checksum = sha256()
    for piece in in_pieces([view]):
        checksum.update(piece)
    if (mapping := _known.get(checksum.digest())) is None:
        is_whole = len(view) == memoryview(view.obj).nbytes
        mapping = _known[checksum.digest()] = view.obj if is_whole else spilled([view]).obj
    return mapping


@contextmanager
def _using_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"cannot keep packed weights in the temporary folder: {error.strerror}; TMPDIR names it"
        raise CompileError(None, problem) from None


class _Segment:
    """A temporary file that is handed out from its start. Its contents last as long as any view of them."""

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
        if size >= HUGE_BYTES:
            return _Segment(size)
        last = cls.current
        if last is None or last.process != os.getpid() or last.end + size > len(last.mapping):
            last = cls.current = _Segment(2 * HUGE_BYTES)
        return last


class Spill:
    """Room for `size` bytes in a temporary file, from the start of a page, which is filled part by part."""

    def __init__(self, size: int) -> None:
        with _using_temporary_folder():
            self._segment = _Segment.with_room(size)
        self._start = self._end = self._segment.end
        self._segment.end += size + -size % mmap.PAGESIZE

    def append(self, part: Data) -> None:
        with _using_temporary_folder():
            for piece in in_pieces([part]):
                while piece:
                    written = os.pwrite(self._segment.file.fileno(), piece, self._end)
                    piece, self._end = piece[written:], self._end + written

    def view(self) -> memoryview:
        return memoryview(self._segment.mapping)[self._start : self._end]


def spilled(parts: Iterable[Data], size: int | None = None) -> memoryview:
    """The parts, one after the other in a temporary file. An iterator of them needs their total size."""
    spill = Spill(sum(map(len, parts)) if size is None else size)
    for part in parts:
        spill.append(part)
    return spill.view()


def derived(parts: Sequence[Data], sources: Sequence[Data]) -> Any:
    """The data of a constant that was computed from `sources`, in parts. It is mapped if any of those is."""
    for source in sources:
        release(source)
    if sum(map(len, parts)) < MIN_MAPPED_BYTES or not any(map(is_mapped, [*parts, *sources])):
        return b"".join(parts)
    is_in_place = len(parts) == 1 and is_mapped(parts[0])
    return shared(memoryview(parts[0]) if is_in_place else spilled(parts))


def converted(data: Data, size: int, convert: Callable[[bytes], bytes]) -> Any:
    """The data of a constant in another layout, which is converted piece by piece and cut off at `size`."""
    if len(data) <= PIECE_BYTES:
        return derived([convert(bytes(data))[:size]], [data])
    spill, room = Spill(size), size
    for piece in in_pieces([data]):
        part = convert(bytes(piece))[:room]
        spill.append(part)
        room -= len(part)
    return shared(spill.view())
