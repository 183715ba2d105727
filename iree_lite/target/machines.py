"""The target, which is a triple, a CPU and features together, and the options that every pass sees."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from iree_lite.support.diagnostics import CompileError
from iree_lite.target.cpus import CORES, Core
from iree_lite.target.cpus import LINE_BYTES as LINE_BYTES
from iree_lite.target.features import AARCH64_FEATURES, X86_FEATURES, parse_switches, switched

Threads = Literal["openmp", "workgroups"]
X86_LEVELS = ("x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64")
"""Names that stand for any CPU with certain features, the newest first."""

_BASELINES = {"x86_64": "x86-64", "aarch64": "aarch64"}
_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_LINUX_WORDS = {"unknown", "none", "pc", "linux", "gnu", "musl", "eabi", "elf", "android", "redhat", "suse"}
"""What may follow the architecture in a triple whose objects and calls are those of Linux."""


@dataclass(frozen=True, kw_only=True)
class Target(Core):
    cpu: str
    """A name from the machine table."""
    triple: str
    switches: tuple[str, ...] = ()
    """The features that are turned on or off, in order, such as `+avx2` and `-fma`."""

    @property
    def llvm_cpu(self) -> str:
        return "generic" if self.cpu == "aarch64" else self.cpu

    @property
    def cpu_features(self) -> str:
        """The switches, as LLVM, IREE and --cpu-features spell them."""
        return ",".join(self.switches)


@dataclass(frozen=True)
class Options:
    target: Target
    strict_fp: bool = False
    """Neither fuse multiplies with adds, nor reorder sums, nor flush subnormals."""
    threads: Threads | None = None
    """What runs the trips of an scf.forall side by side: OpenMP's threads, or IREE's workgroups."""
    line_tables: bool = field(default=False, compare=False, kw_only=True)
    """Whether the object says which op each instruction is for. No pass depends on it."""


def _architecture(triple: str) -> str:
    """`x86_64` or `aarch64`. Raises a CompileError for a triple whose programs could not use our objects."""
    first, *rest = triple.split("-")
    words = {word.rstrip("0123456789") if word.startswith("android") else word for word in rest}
    if first not in _ARCHITECTURES or not words <= _LINUX_WORDS:
        raise CompileError(None, f"the target {triple!r} is not supported; only x86-64 and AArch64 Linux are")
    return _ARCHITECTURES[first]


def _core(cpu: str) -> Core:
    if cpu not in CORES:
        from difflib import get_close_matches

        near = get_close_matches(cpu.lower(), ["host", *CORES], n=5) or ["host", "x86-64-v3", "znver4"]
        raise CompileError(None, f"unknown CPU {cpu!r}; did you mean {', '.join(near)}?")
    return CORES[cpu]


def _target(cpu: str, switches: tuple[str, ...], system: str = "gnu") -> Target:
    core = CORES[cpu]
    switches = tuple(dict.fromkeys(reversed(switches)))[::-1]  # Of equal ones, only the last matters.
    if switches:
        features = switched(core.features, switches)
        if cpu in X86_LEVELS:  # Such a name says nothing about the caches, and the features say a little.
            core = next(CORES[level] for level in X86_LEVELS if CORES[level].features <= features)
        core = replace(core, features=features)
    triple = f"{'x86_64' if core.is_x86 else 'aarch64'}-unknown-linux-{system}"
    return Target(**vars(core), cpu=cpu, triple=triple, switches=switches)


@cache
def _host() -> Target:
    """This machine. It lists what it lacks, since a virtual machine may hide features of its CPU."""
    from llvmlite import binding

    architecture = _architecture(binding.get_process_triple().partition("-")[0])
    known = X86_FEATURES if architecture == "x86_64" else AARCH64_FEATURES
    found = {name: is_on for name, is_on in binding.get_host_cpu_features().items() if name in known}
    present = [f"+{name}" for name in sorted(found) if found[name]]
    absent = [f"-{name}" for name in sorted(found) if not found[name]]
    cpu = binding.get_host_cpu_name()
    if cpu in CORES and cpu not in X86_LEVELS:
        return _target(cpu, tuple(absent))
    return _target(_BASELINES[architecture], (*present, *absent))


def target_for(cpu: str, features: str = "", triple: str | None = None) -> Target:
    """The target for a CPU, with `features` such as `+avx2,-fma` turned on and off.

    `cpu` is `host`, `generic` or a name from the machine table. `generic` is the baseline of the triple's
    architecture, or else of x86-64. Raises a CompileError, with no position, for what cannot be honoured.
    """
    architecture = _architecture(triple) if triple else None
    switches: tuple[str, ...] = ()
    if cpu == "host":
        cpu, switches = _host().cpu, _host().switches
    elif cpu == "generic":
        cpu = _BASELINES[architecture or "x86_64"]
    is_x86 = _core(cpu).is_x86
    if architecture and is_x86 != (architecture == "x86_64"):
        raise CompileError(None, f"{cpu} is not a CPU of the target {triple!r}")
    system = "android" if triple and "android" in triple else "gnu"
    return _target(cpu, switches + parse_switches(features, is_x86), system)


def with_features(target: Target, features: str) -> Target:
    """The target after some more switches."""
    return target_for(target.cpu, f"{target.cpu_features},{features}", target.triple) if features else target


def host_can_run(target: Target) -> bool:
    """Whether this machine has the vector instructions that the passes use for `target`."""
    return target.features <= _host().features


def within_host(target: Target) -> Target:
    """The target without the features that this machine lacks. LLVM might use any of them, such as SSE4A."""
    absent = [switch for switch in _host().switches if switch.startswith("-")]
    if list(target.switches[-len(absent) :]) == absent:
        return target
    return replace(target, switches=(*target.switches, *absent))
