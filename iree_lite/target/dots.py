"""The dot-product instructions. In each 32-bit lane they multiply a few narrow numbers and add the products.

None of them saturates. A CPU has those whose feature is in its row of the machine table.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from iree_lite.target.cpus import Core

Elements = tuple[str, str]
"""The types of the numbers in the two operands: `ui8`, `si8`, `si16` or `bf16`."""

_AS_PAIRS = {"ui8": "si16", "si8": "si16"}
"""A byte can be widened to serve an instruction that takes pairs."""


@dataclass(frozen=True)
class DotInstruction:
    feature: str
    elements: Elements
    intrinsics: Mapping[int, str]
    """LLVM's name for it, by the bits of a vector."""
    accumulates: bool = True
    """Whether it adds to a total itself."""

    @property
    def group(self) -> int:
        """How many products one lane sums."""
        return 4 if self.elements[0].endswith("i8") else 2

    def takes(self, lhs: str, rhs: str) -> bool:
        """Whether it multiplies such numbers in this order, perhaps after they are widened."""
        return self.elements in ((lhs, rhs), (_AS_PAIRS.get(lhs, lhs), _AS_PAIRS.get(rhs, rhs)))


def _x86(name: str, *widths: int) -> dict[int, str]:
    return {bits: f"llvm.x86.{name}.{bits}" for bits in widths}


def _neon(name: str, total: str = "i32", element: str = "i8", group: int = 4) -> dict[int, str]:
    prefix = f"llvm.aarch64.neon.{name}"
    return {32 * lanes: f"{prefix}.v{lanes}{total}.v{lanes * group}{element}" for lanes in (2, 4)}


DOTS = (
    DotInstruction("avx512vnni", ("ui8", "si8"), _x86("avx512.vpdpbusd", 128, 256, 512)),
    DotInstruction("avxvnni", ("ui8", "si8"), _x86("avx512.vpdpbusd", 128, 256)),
    DotInstruction("dotprod", ("si8", "si8"), _neon("sdot")),
    DotInstruction("dotprod", ("ui8", "ui8"), _neon("udot")),
    DotInstruction("i8mm", ("ui8", "si8"), _neon("usdot")),
    DotInstruction("avx512vnni", ("si16", "si16"), _x86("avx512.vpdpwssd", 128, 256, 512)),
    DotInstruction("avxvnni", ("si16", "si16"), _x86("avx512.vpdpwssd", 128, 256)),
    DotInstruction("avx512bw", ("si16", "si16"), {512: "llvm.x86.avx512.pmaddw.d.512"}, accumulates=False),
    DotInstruction("avx2", ("si16", "si16"), {256: "llvm.x86.avx2.pmadd.wd"}, accumulates=False),
    DotInstruction("sse2", ("si16", "si16"), {128: "llvm.x86.sse2.pmadd.wd"}, accumulates=False),
    DotInstruction("avx512bf16", ("bf16", "bf16"), _x86("avx512bf16.dpbf16ps", 128, 256, 512)),
    DotInstruction("bf16", ("bf16", "bf16"), _neon("bfdot", "f32", "bf16", 2)),
)
"""The best come first."""

NIBBLE_INSTRUCTIONS = {
    128: ("sse4.1", "llvm.x86.ssse3.pmadd.ub.sw.128"),
    256: ("avx2", "llvm.x86.avx2.pmadd.ub.sw"),
    512: ("avx512bw", "llvm.x86.avx512.pmaddubs.w.512"),
}


def nibble_instruction(core: Core, bits: int) -> str | None:
    """LLVM's name for pmaddubsw on so wide a vector. It is only given nibbles, with which it is exact."""
    feature, name = NIBBLE_INSTRUCTIONS.get(bits, ("", None))
    return name if feature in core.features else None


def dot_instructions(core: Core, lhs: str, rhs: str, strict_fp: bool = False) -> Iterator[DotInstruction]:
    """Those that can multiply such numbers in either order. The bf16 ones flush subnormals."""
    for dot in DOTS if not (strict_fp and lhs == "bf16") else ():
        if dot.feature in core.features and (dot.takes(lhs, rhs) or dot.takes(rhs, lhs)):
            yield dot


def dot_group(core: Core, lhs: str, rhs: str, strict_fp: bool = False) -> int:
    """The most products of such numbers that one instruction sums in a lane. 1 if there is none."""
    return max((dot.group for dot in dot_instructions(core, lhs, rhs, strict_fp)), default=1)


def merging_distance(lanes: int, is_integer_sum: bool) -> int:
    """How far apart the lanes are that one round of a reduction merges: as a rule, its two halves.

    An integer sum merges neighbours at four lanes. If it halved all the way, LLVM would make `vpdpbusd` or
    `psadbw` of it and the bytes before it, and then read only the first lane of their result.
    """
    return 1 if is_integer_sum and lanes == 4 else lanes // 2
