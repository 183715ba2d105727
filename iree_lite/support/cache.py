"""A folder of results that compiles may share, even while they run or if they are killed.

An entry is a file named by its key. It holds a line that names the format, the SHA-256 of the key and the
data, and the data. It is written under another name and then renamed, so nobody sees half of one.
An entry that fails its check counts as missing, and is written again.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from iree_lite.support.diagnostics import CompileError

_FORMAT = b"iree-lite cache 1\n"
_CHECKSUM_BYTES = 32


def digest(parts: Iterable[str | bytes]) -> bytes:
    """The SHA-256 of a list. Each part follows its length, so that no two lists give the same bytes."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        state.update(b"%d:" % len(data))
        state.update(data)
    return state.digest()


class Cache:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise CompileError(None, f"cannot keep a cache in {folder}: {error.strerror}") from None

    def load(self, key: bytes) -> bytes | None:
        try:
            entry = (self.folder / key.hex()).read_bytes()
        except OSError:
            return None
        data = entry[len(_FORMAT) + _CHECKSUM_BYTES :]
        return data if entry.startswith(_FORMAT + digest([key, data])) else None

    def store(self, key: bytes, data: bytes) -> None:
        """Keep the data if the folder takes it. A cache that is full or read-only does not stop a compile."""
        temporary = self.folder / f".{os.urandom(8).hex()}.tmp"
        try:
            temporary.write_bytes(_FORMAT + digest([key, data]) + data)
            temporary.replace(self.folder / key.hex())
        except OSError:
            with suppress(OSError):
                temporary.unlink()
