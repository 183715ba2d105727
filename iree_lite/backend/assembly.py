"""Finds the loops in LLVM's commented assembly, and what makes one slow. It reads x86-64 and AArch64.

LLVM's comments say which loop each block is in, and which instructions spill or reload a register.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_BLOCK = re.compile(r"\.L(BB\d+_\d+):|(?:#|//) %bb\.\d+:")
_COMMENT = re.compile(r"(?:^|\s)(?:# |// )")
_BRANCH = re.compile(r"(?:j\w+|b|b\.\w+|[ct]bn?z)\s.*\.L(BB\d+_\d+)$")
_SPILL = re.compile(r"(\d+)-byte (?:Folded )?(Spill|Reload)")
_MEMORY = re.compile(r"(?!lea|nop|prefetch|prfm).*(?:\((?!%rip)|\[(?:x\d|sp)(?!.*:lo12:))")
_GATHER = re.compile(r"vp?(gather|scatter)")
_LANE_LOAD = re.compile(r"v?(?:pinsr[bwdq]|insertps|movhp[sd])\s.*\((?!%rip)|ld1\s+\{.*\}\[")
_LOW_LANE_LOAD = re.compile(r"mov(?:ss|d)\s.*\(.*%xmm")
"""Before SSE4.1 there is no insert: each lane is loaded by itself, and the registers are unpacked."""
_WIDE = re.compile(r".*%[yz]mm|(?!mov|orr|and|bi[cft]|bsl|eor|fneg)\w+\s.*\bv\d+\.\d+[bhsd]")
_PACKED_ARITHMETIC = re.compile(r"v?(?:add|sub|mul|div|max|min|sqrt|fn?m(?:add|sub)\d+)p[sdh]\s")
_PACKED_ACCESS = re.compile(
    r"(?!\w+s[sdh][lq]?\s|v?mov[dqw]\s|v?p(?:ins|ext)r|v?(?:insert|extract)ps|v?cvt\w*si).*%xmm"
    r"|(?:ld|st)\w+\s+q\d"
)
_VECTOR_BYTES = 16
_LEAST_LANE_LOADS = 3
"""Filling a vector of four takes so many inserts. Fewer are the tail of a contiguous load."""
_SCALAR_SPILL_SHARE = 0.1
"""Below this share of a loop's instructions, spilled addresses and counters hide behind the other work."""


@dataclass(frozen=True)
class Instruction:
    text: str
    comment: str
    line: int
    """From the line table. 0 if LLVM merged instructions of several lines."""

    @property
    def touches_data(self) -> bool:
        return bool(_MEMORY.match(self.text)) and not _SPILL.search(self.comment)

    @property
    def is_vector(self) -> bool:
        if _SPILL.search(self.comment):
            return False
        is_packed = _PACKED_ARITHMETIC.match(self.text) or (
            self.touches_data and _PACKED_ACCESS.match(self.text)
        )
        return bool(_WIDE.match(self.text) or is_packed)


@dataclass
class Loop:
    """The blocks of one loop, without those of the loops inside it."""

    header: str
    instructions: list[Instruction] = field(default_factory=list)
    listing: list[str] = field(default_factory=list)
    """The instructions and their labels, to be shown."""

    def lines(self) -> list[int]:
        """The lines of its instructions: those of the branches back to its header, then from the end."""
        branches = [(each, _BRANCH.match(each.text)) for each in reversed(self.instructions)]
        back = [each for each, branch in branches if branch and branch[1] == self.header]
        exits = [each for each, branch in branches if branch]
        return [each.line for each in (*back, *exits, *reversed(self.instructions)) if each.line]

    @property
    def does_work(self) -> bool:
        """Whether it is more than a loop of prefetches, or one that only counts."""
        return any(each.touches_data or each.is_vector for each in self.instructions)

    def _spills(self) -> Iterator[str]:
        spills = [found for each in self.instructions if (found := _SPILL.search(each.comment))]
        vectors = [found for found in spills if int(found[1]) >= _VECTOR_BYTES]
        if vectors or len(spills) >= _SCALAR_SPILL_SHARE * len(self.instructions):
            stores = sum(found[2] == "Spill" for found in vectors or spills)
            reloads, kind = len(vectors or spills) - stores, "vector" if vectors else "scalar"
            yield f"spills registers ({kind} stores: {stores}, reloads: {reloads})"

    def _gathers(self) -> Iterator[str]:
        kinds = [found[1] for each in self.instructions if (found := _GATHER.match(each.text))]
        for kind in dict.fromkeys(kinds):
            yield f"{kind}s ({kind} instructions: {kinds.count(kind)})"
        accesses = [each.text for each in self.instructions if each.touches_data]
        unpacks = any(each.text.startswith(("unpcklps", "punpckldq")) for each in self.instructions)
        lane_loads = len([*filter((_LOW_LANE_LOAD if unpacks else _LANE_LOAD).match, accesses)])
        if lane_loads >= _LEAST_LANE_LOADS:
            yield f"gathers lane by lane (lane loads: {lane_loads})"

    def flaws(self) -> list[str]:
        """What makes it slow, each as the rest of a sentence about it."""
        is_scalar = not any(each.is_vector for each in self.instructions)
        return [*self._spills(), *self._gathers(), *["runs scalar"] * is_scalar]


def loops_in(assembly: str) -> list[Loop]:
    loops: dict[str, Loop] = {}
    loop, label, line = None, None, 0
    for row in assembly.splitlines():
        text, comment = (*map(str.strip, _COMMENT.split(row, 1)), "")[:2]
        if block := _BLOCK.match(row):
            loop, label = None, block[1]
        elif text.startswith(".Lfunc_end"):
            loop = None
        if member := re.search(r"in Loop: Header=(\w+)|This (?:Inner )?Loop Header", comment):
            header = member[1] or label or ""
            loop = loops.setdefault(header, Loop(header))
            loop.listing += [f".L{label}:"] if label else []
        if location := re.match(r"\.loc\s+\d+ (\d+)", text):
            line = int(location[1])
        elif loop and text and not text.startswith(".") and not text.endswith(":"):
            loop.instructions.append(Instruction(text, comment, line))
            note = f"  # {comment}" if _SPILL.search(comment) else ""
            loop.listing.append(f"\t{text}{note}".expandtabs(4))
    return [loop for loop in loops.values() if loop.instructions]
