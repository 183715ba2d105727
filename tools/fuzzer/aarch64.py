"""Runs a function of an AArch64 object under qemu-user, where that and a cross compiler are installed.

All the memory of a call is one file, which aarch64.c maps at a fixed address.
"""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from xdsl.dialects.builtin import MemRefType

from iree_lite.analysis.signature import Signature
from iree_lite.interpreter.values import Array, Fault, dtype_of
from iree_lite.runtime.interface import Call, Outcome

_BASE, _SIZE, _WORDS = 0x20_0000_0000, 1 << 30, 128
_QEMU, _GCC, _LD = "qemu-aarch64", "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-ld"
_MARGIN, _FILLER = 64, 0xA5
_Invoke = Callable[[Sequence[int]], None]
"""Calls the function with these words as its arguments."""


class _Image:
    """Lays out buffers one after another, with a margin around each."""

    def __init__(self, path: Path) -> None:
        self.bytes = np.memmap(path, np.uint8, "w+", shape=_SIZE)
        self.header = self.bytes[: 8 * (2 + _WORDS)].view(np.int64)
        self.end = 4096
        self.margins: list[np.ndarray] = []

    def put(self, array: np.ndarray) -> int:
        """Copy an array in, and return its address."""
        start = self.end + _MARGIN
        stop = start + array.nbytes
        after = (stop // _MARGIN + 2) * _MARGIN
        self.bytes[self.end : after] = _FILLER
        self.bytes[start:stop] = np.frombuffer(array.tobytes(), np.uint8)
        self.margins += [self.bytes[self.end : start], self.bytes[stop:after]]
        self.end = after
        return _BASE + start

    def get(
        self, address: int, shape: Sequence[int], dtype: np.dtype, strides: Sequence[int] = ()
    ) -> np.ndarray:
        """A copy of the array at an address. It is dense unless there are strides."""
        if 0 in shape:
            return np.zeros(shape, dtype)
        steps = [stride * dtype.itemsize for stride in strides] or None
        return np.ndarray(shape, dtype, self.bytes, address - _BASE, steps).copy()

    def describe(self, address: int, shape: Sequence[int]) -> int:
        """Add the memref descriptor of a dense array, and return its address."""
        strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        return self.put(np.array([address, address, 0, *shape, *strides], np.int64))


@dataclass(frozen=True)
class Emulator:
    caller: Path
    """aarch64.c, compiled."""
    root: Path
    """The folder whose `lib` has the C library."""

    @staticmethod
    def build(folder: Path) -> "Emulator | None":
        if not all(map(shutil.which, (_QEMU, _GCC, _LD))):
            return None
        source, caller = Path(__file__).with_suffix(".c"), folder / "aarch64"
        sizes = [f"-DBASE={_BASE}", f"-DSIZE={_SIZE}", f"-DWORDS={_WORDS}"]
        subprocess.run(
            [_GCC, source, *sizes, "-rdynamic", "-Wl,--no-as-needed", "-lm", "-o", caller], check=True
        )
        libc = subprocess.check_output([_GCC, "-print-file-name=libc.so.6"], text=True).strip()
        return Emulator(caller, Path(libc).resolve().parents[1])

    def run(self, object_code: bytes, signature: Signature, call: Call) -> Outcome:
        """Call a function whose scalars are integers, and whose results are all tensors."""
        with TemporaryDirectory(dir=self.caller.parent) as name:
            folder = Path(name)
            (folder / "kernel.o").write_bytes(object_code)
            link = [_LD, "-shared", "--wrap=malloc", "--wrap=free", "kernel.o", "-o", "kernel.so"]
            subprocess.run(link, cwd=folder, check=True)
            image = _Image(folder / "image")

            def invoke(words: Sequence[int]) -> None:
                image.header[1 : 2 + len(words)] = [_BASE + image.end, *words]
                command = [_QEMU, "-L", self.root, self.caller, "./kernel.so", signature.symbol, "image"]
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
                if done.returncode or image.header[0]:
                    raise Fault(f"the code failed under qemu, with status {image.header[0]}: {done.stderr}")
                if any((margin != _FILLER).any() for margin in image.margins):
                    raise Fault("the code wrote outside a buffer")

            marshal = _call_dispatch if signature.kind == "dispatch" else _call_function
            return marshal(image, signature, call, invoke)


def _call_dispatch(image: _Image, signature: Signature, call: Call, invoke: _Invoke) -> Outcome:
    addresses = {binding: image.put(storage.bytes) for binding, (storage, _) in call.bindings.items()}
    bases = np.zeros(max(addresses, default=0) + 1, np.int64)
    for binding, (_, start) in call.bindings.items():
        bases[binding] = addresses[binding] - start
    invoke([image.put(bases), image.put(np.array(call.constants, np.uint32))])
    for binding, (storage, _) in call.bindings.items():
        storage.bytes[:] = image.get(addresses[binding], storage.bytes.shape, storage.bytes.dtype)
    return Outcome([], [])


def _call_function(image: _Image, signature: Signature, call: Call, invoke: _Invoke) -> Outcome:
    is_plain = signature.kind == "plain"
    addresses, words = [image.put(array) for array in call.arguments], []
    for array, address, type in zip(call.arguments, addresses, signature.arguments):
        if not isinstance(type, MemRefType):
            words.append(int(array))
        else:
            words.append(address if is_plain else image.describe(address, array.shape))

    types = [(type.get_shape(), dtype_of(type)) for type in signature.results]
    if is_plain:
        outputs = [image.put(np.zeros(shape, dtype)) for shape, dtype in types]
        invoke([*words, *outputs])
        results = [image.get(address, *type) for address, type in zip(outputs, types)]
    else:
        lengths = [3 + 2 * len(shape) for shape, _ in types]
        record = image.put(np.zeros(sum(lengths), np.int64))
        invoke([record, *words])
        descriptors = np.split(image.get(record, [sum(lengths)], np.dtype(np.int64)), np.cumsum(lengths))
        results = []
        for descriptor, (shape, dtype) in zip(descriptors, types):
            _, aligned, offset, *rest = descriptor.tolist()
            sizes, strides = rest[: len(shape)], rest[len(shape) :]
            results.append(image.get(aligned + offset * dtype.itemsize, sizes, dtype, strides))
    arguments = [image.get(address, x.shape, x.dtype) for address, x in zip(addresses, call.arguments)]
    return Outcome([*map(Array, results)], [*map(Array, arguments)])
