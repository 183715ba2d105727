"""Where IREE's runtime puts what an entry point needs, in version 6 of its executable library's ABI.

    int entry(const Environment *, const DispatchState *, const WorkgroupState *)

Only the fields that our kernels read are here. They count their workgroups along x alone.
"""

import struct

COUNT, CONSTANTS, BINDINGS = 12, 24, 32
"""Byte offsets in the dispatch's state."""
ID, MEMORY, MEMORY_SIZE = 0, 16, 24
"""Byte offsets in a workgroup's state."""


def dispatch_state(count: int, constants: int, bindings: int) -> bytearray:
    return bytearray(struct.pack("<12xI8xQQ8x", count, constants, bindings))


def workgroup_state(number: int, memory: int, size: int) -> bytearray:
    return bytearray(struct.pack("<I12xQI4x", number, memory, size))
