"""Large constants go around LLVM: it lays out a marker and zeros, and the object is filled in afterwards."""

import os
from dataclasses import dataclass, field

_LARGE_BYTES = 4096
_MARKER_BYTES = 32


@dataclass
class DeferredData:
    contents: dict[bytes, bytes] = field(default_factory=dict)
    """The bytes that belong where each marker is."""

    def placeholder(self, data: bytes) -> str | None:
        """The definition of a constant in LLVM IR, if it is large. The optimizer may not look inside it."""
        if len(data) < _LARGE_BYTES:
            return None
        self.contents[marker := os.urandom(_MARKER_BYTES)] = data
        head, rest, text = f"[{len(marker)} x i8]", f"[{len(data) - len(marker)} x i8]", marker.hex("\\")
        value = f'<{{ {head} c"\\{text}", {rest} zeroinitializer }}>'
        return f"externally_initialized constant <{{ {head}, {rest} }}> {value}"

    def fill(self, object_code: bytes) -> bytes:
        """The object with the constants in their places. LLVM keeps them in order, but drops unused ones."""
        pieces, done, view = list[bytes | memoryview](), 0, memoryview(object_code)
        for marker, data in self.contents.items():
            if (start := object_code.find(marker, done)) >= 0:
                pieces += view[done:start], data
                done = start + len(data)
            elif marker in object_code:
                raise AssertionError("LLVM has reordered the constants")
        return b"".join([*pieces, view[done:]])
