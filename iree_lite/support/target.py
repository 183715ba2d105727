"""What the passes know about the machine, and the options that every pass sees."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    cpu: str
    """LLVM's name for the CPU."""
    triple: str
    features: frozenset[str]
    """The LLVM features that passes ask about, such as `fma`, `f16c`, `avx2` and `avx512f`."""
    vector_bytes: int
    vector_registers: int
    l1_bytes: int
    l2_bytes: int

    @property
    def has_mask_registers(self) -> bool:
        """Whether a masked load or store of any element type costs about as much as a plain one."""
        return "avx512bw" in self.features


@dataclass(frozen=True)
class Options:
    target: Target
    strict_fp: bool = False
    """Neither fuse multiplies with adds, nor reorder sums, nor flush subnormals."""
