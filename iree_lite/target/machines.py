"""What the passes know about the machine, and the options that every pass sees."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from iree_lite.support.diagnostics import CompileError

LINE_BYTES = 64
Threads = Literal["openmp", "workgroups"]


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
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def converts_f16(self) -> bool:
        """Whether instructions convert between f16 and f32."""
        return "f16c" in self.features or not self.is_x86

    @property
    def streams_well(self) -> bool:
        """Whether one core writes memory faster past the caches. On Intel's servers it does not."""
        return self.is_x86 and (self.cpu.startswith("znver") or "avx512f" not in self.features)

    @property
    def has_mask_registers(self) -> bool:
        """Whether a masked load or store of any element type costs about as much as a plain one."""
        return "avx512bw" in self.features


@dataclass(frozen=True)
class Options:
    target: Target
    strict_fp: bool = False
    """Neither fuse multiplies with adds, nor reorder sums, nor flush subnormals."""
    threads: Threads | None = None
    """What runs the trips of an scf.forall side by side: OpenMP's threads, or IREE's workgroups."""


_SSE = frozenset({"sse2"})
_SSE4 = _SSE | {"sse4.1"}
_AVX = _SSE4 | {"avx"}
_F16C = _AVX | {"f16c"}
_FMA = _F16C | {"fma"}
_AVX2 = _FMA | {"avx2"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
_VNNI = _AVX512 | {"avx512vnni"}
_BF16 = _VNNI | {"avx512bf16"}
_NEON = frozenset({"neon", "fma"})

# Features, KiB of L1 data cache, KiB of L2, and LLVM's names for the CPUs that are alike in these.
_CPUS = (
    (_SSE, 32, 256, "x86-64 amdfam10 athlon-fx athlon64 athlon64-sse3 atom barcelona bonnell btver1 core2"),
    (_SSE, 32, 256, "k8 k8-sse3 nocona opteron opteron-sse3"),
    (_SSE4, 32, 256, "x86-64-v2 corei7 goldmont goldmont-plus nehalem penryn silvermont slm tremont"),
    (_SSE4, 32, 256, "westmere"),
    (_AVX, 32, 256, "bdver1 corei7-avx sandybridge"),
    (_F16C, 32, 256, "btver2 core-avx-i ivybridge"),
    (_FMA, 16, 1024, "bdver2 bdver3"),
    (_AVX2, 32, 256, "bdver4 broadwell core-avx2 haswell skylake"),
    (_AVX2, 32, 512, "x86-64-v3 znver1 znver2 znver3"),
    (_AVX2, 32, 1024, "alderlake arrowlake arrowlake-s clearwaterforest gracemont grandridge lunarlake"),
    (_AVX2, 32, 1024, "meteorlake pantherlake raptorlake sierraforest wildcatlake"),
    (_AVX2 | {"avx512f"}, 32, 512, "knl knm"),
    (_AVX512, 32, 1024, "x86-64-v4 cannonlake skx skylake-avx512"),
    (_VNNI, 32, 1024, "cascadelake icelake-server tigerlake"),
    (_VNNI, 48, 512, "icelake-client rocketlake"),
    (_BF16, 32, 1024, "cooperlake znver4"),
    (_BF16, 48, 1024, "novalake znver5"),
    (_BF16, 48, 2048, "diamondrapids emeraldrapids graniterapids graniterapids-d sapphirerapids"),
    (_NEON, 32, 256, "cortex-a320 cortex-a34 cortex-a35 cortex-a510 cortex-a520 cortex-a520ae cortex-a53"),
    (_NEON, 32, 256, "cortex-a55 cortex-a57 cortex-a65 cortex-a65ae cortex-a72 cortex-a73 cortex-r82"),
    (_NEON, 32, 256, "cortex-r82ae c1-nano falkor kryo neoverse-e1 saphira thunderx thunderx2t99"),
    (_NEON, 32, 256, "thunderx3t110 thunderxt81 thunderxt83 thunderxt88"),
    (_NEON, 64, 512, "cortex-a710 cortex-a715 cortex-a720 cortex-a720ae cortex-a725 cortex-a75 cortex-a76"),
    (_NEON, 64, 512, "cortex-a76ae cortex-a77 cortex-a78 cortex-a78ae cortex-a78c c1-pro carmel"),
    (_NEON, 64, 512, "exynos-m3 exynos-m4 exynos-m5 tsv110"),
    (_NEON, 64, 1024, "a64fx ampere1 ampere1a ampere1b ampere1c c1-premium c1-ultra cobalt-100 cortex-x1"),
    (_NEON, 64, 1024, "cortex-x1c cortex-x2 cortex-x3 cortex-x4 cortex-x925 fujitsu-monaka gb10 grace"),
    (_NEON, 64, 1024, "neoverse-512tvb neoverse-n1 neoverse-n2 neoverse-n3 neoverse-v1 neoverse-v2"),
    (_NEON, 64, 1024, "neoverse-v3 neoverse-v3ae olympus oryon-1 cyclone"),
    (_NEON, 64, 1024, " ".join(f"apple-a{n}" for n in range(7, 20))),
    (_NEON, 64, 1024, " ".join(f"apple-s{n}" for n in range(4, 11))),
    (_NEON, 128, 2048, " ".join(f"apple-m{n}" for n in range(1, 6))),
)
_TRAITS = {name: (features, l1, l2) for features, l1, l2, names in _CPUS for name in names.split()}


def _target(cpu: str, features: frozenset[str], l1_kib: int, l2_kib: int) -> Target:
    triple = f"{'aarch64' if 'neon' in features else 'x86_64'}-unknown-linux-gnu"
    vector_bytes = 64 if "avx512f" in features else 32 if "avx" in features else 16
    registers = 32 if features & {"avx512f", "neon"} else 16
    return Target(cpu, triple, features, vector_bytes, registers, l1_kib * 1024, l2_kib * 1024)


@cache
def _host() -> Target:
    from llvmlite import binding

    cpu = binding.get_host_cpu_name()
    if binding.get_process_triple().startswith(("aarch64", "arm64")):
        return target_for(cpu if cpu in _TRAITS else "cortex-a53")
    # A virtual machine may hide features that its CPU's name implies.
    present = {name for name, enabled in binding.get_host_cpu_features().items() if enabled}
    candidates = (cpu, "x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64")
    return target_for(next(name for name in candidates if name in _TRAITS and _TRAITS[name][0] <= present))


def target_for(cpu: str) -> Target:
    """The target for `host` or for one of LLVM's names of x86-64 and AArch64 CPUs."""
    if cpu == "host":
        return _host()
    if cpu == "generic":  # IREE's name for the baseline.
        cpu = "x86-64"
    if cpu not in _TRAITS:
        from difflib import get_close_matches

        near = get_close_matches(cpu.lower(), ["host", *_TRAITS], n=5) or ["host", "x86-64-v3", "znver4"]
        raise CompileError(None, f"unknown CPU {cpu!r}; did you mean {', '.join(near)}?")
    return _target(cpu, *_TRAITS[cpu])


def host_can_run(target: Target) -> bool:
    """Whether this machine has the vector instructions that code for `target` may use."""
    return target.features <= _host().features
