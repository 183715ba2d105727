"""The machine table: one row for each family of CPUs, with every number that describes them.

To add a CPU, put LLVM's name for it in the row of its kind, or write a new row.
"""

from dataclasses import dataclass

KIB, MIB = 1 << 10, 1 << 20
LINE_BYTES = 64


@dataclass(frozen=True)
class Core:
    """One core, as the cost model sees it. The defaults fit most cores of the last ten years."""

    features: frozenset[str]
    """The LLVM features that passes ask about, such as `fma`, `f16c`, `avx2` and `avx512f`."""
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int = 16 * MIB
    """The part of the last cache that one program can count on."""
    line_bytes: int = LINE_BYTES
    l1_ways: int = 8
    l2_bytes_per_cycle: int = 24
    memory_bytes_per_cycle: int = 16
    """How fast one core moves data that is not in its own caches."""
    page_bytes: int = 4096
    """Addresses this far apart compete for the same ways of the L1 cache."""
    prefetcher_run_bytes: int = 2048
    """The hardware prefetcher picks up a run of this length by itself."""
    prefetcher_streams: int = 8
    """How many runs it follows at once."""
    memory_streams: int = 4
    """From so many places at once, one core reads memory about as fast as it can."""
    streams_well: bool = False
    """Whether one core writes memory faster past the caches. On Intel's servers it does not."""
    bursts_well: bool = False
    """If it does not: whether it still pays to collect scattered results, and write them in long runs."""
    fma_ports: int = 2
    """Vector multiply-adds that start in one cycle. The next three count likewise."""
    load_ports: int = 2
    store_ports: int = 1
    shuffle_ports: int = 2
    fma_latency: int = 4
    """Cycles from one update of an accumulator to the next."""
    tuned_as: str | None = None
    """The CPU whose scheduling model LLVM uses instead, where its own has gaps on which LLVM aborts."""

    @property
    def is_x86(self) -> bool:
        return "neon" not in self.features

    @property
    def vector_bytes(self) -> int:
        if "avx512f" in self.features:
            return 64
        return 32 if "avx" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 32 if self.features & {"avx512f", "neon"} else 16

    @property
    def converts_f16(self) -> bool:
        """Whether instructions convert between f16 and f32."""
        return "f16c" in self.features or not self.is_x86

    @property
    def has_mask_registers(self) -> bool:
        """Whether a masked load or store of any element type costs about as much as a plain one."""
        return "avx512bw" in self.features


_SSE2 = frozenset({"sse2"})
_SSE4 = _SSE2 | {"sse4.1"}
_AVX = _SSE4 | {"avx"}
_F16C = _AVX | {"f16c"}
_FMA = _F16C | {"fma"}
_AVX2 = _FMA | {"avx2"}
_AVX512F = _AVX2 | {"avx512f"}
_AVX512 = _AVX512F | {"avx512bw", "avx512dq", "avx512vl"}
_VNNI = _AVX512 | {"avx512vnni"}
_BF16 = _VNNI | {"avx512bf16"}
_AVXVNNI = _AVX2 | {"avxvnni"}
_NEON = frozenset({"neon", "fma"})
_DOTPROD = _NEON | {"dotprod"}
_I8MM = _DOTPROD | {"i8mm", "bf16"}

# LLVM's names for the CPUs of a family, then their core: features, L1 data cache, L2, and what else differs.
_FAMILIES: dict[str, Core] = {
    # The baselines and the x86-64 levels, which stand for any CPU that has their features.
    "aarch64": Core(_NEON, 32 * KIB, 256 * KIB),
    "x86-64": Core(_SSE2, 32 * KIB, 256 * KIB, streams_well=True),
    "x86-64-v2": Core(_SSE4, 32 * KIB, 256 * KIB, streams_well=True),
    "x86-64-v3": Core(_AVX2, 32 * KIB, 512 * KIB, streams_well=True),
    "x86-64-v4": Core(_AVX512, 32 * KIB, 1 * MIB),
    # AMD
    "amdfam10 athlon-fx athlon64 athlon64-sse3 barcelona btver1 k8 k8-sse3 opteron opteron-sse3":
        Core(_SSE2, 32 * KIB, 256 * KIB, streams_well=True),
    "bdver1": Core(_AVX, 32 * KIB, 256 * KIB, streams_well=True),
    "btver2": Core(_F16C, 32 * KIB, 256 * KIB, streams_well=True),
    "bdver2 bdver3": Core(_FMA, 16 * KIB, 1 * MIB, streams_well=True),
    "bdver4": Core(_AVX2, 32 * KIB, 256 * KIB, streams_well=True),
    "znver1": Core(  # Its units are 128 bits wide, so each takes two cycles over a vector.
        _AVX2, 32 * KIB, 512 * KIB, l3_bytes=8 * MIB, l2_bytes_per_cycle=16, streams_well=True,
        fma_ports=1, load_ports=1, shuffle_ports=1, fma_latency=5,
    ),
    "znver2": Core(_AVX2, 32 * KIB, 512 * KIB, streams_well=True, fma_latency=5),
    "znver3": Core(_AVX2, 32 * KIB, 512 * KIB, streams_well=True),
    "znver4": Core(_BF16, 32 * KIB, 1 * MIB, bursts_well=True),
    "znver5": Core(_BF16 | _AVXVNNI, 48 * KIB, 1 * MIB, streams_well=True),
    # Intel, without AVX-512
    "atom bonnell core2 nocona": Core(_SSE2, 32 * KIB, 256 * KIB, streams_well=True),
    "corei7 goldmont goldmont-plus nehalem penryn silvermont slm tremont westmere":
        Core(_SSE4, 32 * KIB, 256 * KIB, streams_well=True),
    "corei7-avx sandybridge": Core(_AVX, 32 * KIB, 256 * KIB, streams_well=True),
    "core-avx-i ivybridge": Core(_F16C, 32 * KIB, 256 * KIB, streams_well=True),
    "broadwell core-avx2 haswell skylake": Core(_AVX2, 32 * KIB, 256 * KIB, streams_well=True),
    "alderlake arrowlake arrowlake-s clearwaterforest gracemont grandridge lunarlake meteorlake pantherlake "
    "raptorlake sierraforest wildcatlake":
        Core(_AVXVNNI, 32 * KIB, 1 * MIB, streams_well=True),
    # Intel, with AVX-512
    "knl knm": Core(_AVX512F, 32 * KIB, 512 * KIB),
    "cannonlake skx skylake-avx512": Core(_AVX512, 32 * KIB, 1 * MIB),
    "cascadelake": Core(_VNNI, 32 * KIB, 1 * MIB),
    "cooperlake": Core(_BF16, 32 * KIB, 1 * MIB),
    "icelake-client rocketlake": Core(_VNNI, 48 * KIB, 512 * KIB),
    "icelake-server tigerlake": Core(_VNNI, 48 * KIB, 1280 * KIB, l1_ways=12, memory_streams=16),
    "novalake": Core(_BF16 | _AVXVNNI, 48 * KIB, 1 * MIB),
    "diamondrapids emeraldrapids graniterapids graniterapids-d sapphirerapids":
        Core(_BF16 | _AVXVNNI, 48 * KIB, 2 * MIB, memory_streams=16),
    # AArch64: small cores
    "cortex-a34 cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73 falkor kryo thunderx thunderx2t99 "
    "thunderx3t110 thunderxt81 thunderxt83 thunderxt88":
        Core(_NEON, 32 * KIB, 256 * KIB),
    "cortex-a55 cortex-a65 cortex-a65ae cortex-r82 cortex-r82ae neoverse-e1 saphira":
        Core(_DOTPROD, 32 * KIB, 256 * KIB),
    "c1-nano cortex-a320 cortex-a510 cortex-a520 cortex-a520ae": Core(_I8MM, 32 * KIB, 256 * KIB),
    # Middle cores
    "carmel exynos-m3": Core(_NEON, 64 * KIB, 512 * KIB),
    "cortex-a75 cortex-a76 cortex-a76ae cortex-a77 cortex-a78 cortex-a78ae cortex-a78c exynos-m4 exynos-m5 "
    "tsv110":
        Core(_DOTPROD, 64 * KIB, 512 * KIB),
    "c1-pro cortex-a710 cortex-a715 cortex-a720 cortex-a720ae cortex-a725": Core(_I8MM, 64 * KIB, 512 * KIB),
    # Large cores
    "a64fx": Core(_NEON, 64 * KIB, 1 * MIB),
    "cortex-x1 cortex-x1c neoverse-n1": Core(_DOTPROD, 64 * KIB, 1 * MIB),
    "c1-premium c1-ultra cobalt-100 cortex-x2 cortex-x3 cortex-x4 cortex-x925 fujitsu-monaka gb10 grace "
    "neoverse-512tvb neoverse-n2 neoverse-n3 neoverse-v1 neoverse-v2 neoverse-v3 neoverse-v3ae olympus":
        Core(_I8MM, 64 * KIB, 1 * MIB),
    "ampere1 ampere1a ampere1b ampere1c oryon-1": Core(_I8MM, 64 * KIB, 1 * MIB, tuned_as="neoverse-n1"),
    # Apple
    "apple-a7 apple-a8 apple-a9 apple-a10 apple-a11 apple-a12 apple-s4 apple-s5 cyclone":
        Core(_NEON, 64 * KIB, 1 * MIB),
    "apple-a13 apple-a14 apple-s6 apple-s7 apple-s8": Core(_DOTPROD, 64 * KIB, 1 * MIB),
    "apple-a15 apple-a16 apple-a17 apple-a18 apple-a19 apple-s9 apple-s10": Core(_I8MM, 64 * KIB, 1 * MIB),
    "apple-m1": Core(_DOTPROD, 128 * KIB, 2 * MIB),
    "apple-m2 apple-m3 apple-m4 apple-m5": Core(_I8MM, 128 * KIB, 2 * MIB),
}  # fmt: skip

CORES: dict[str, Core] = {name: core for names, core in _FAMILIES.items() for name in names.split()}
