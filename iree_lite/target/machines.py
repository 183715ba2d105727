"""What the passes know about the machine, and the options that every pass sees."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from iree_lite.support.diagnostics import CompileError
from iree_lite.target.cpus import CORES, Core
from iree_lite.target.cpus import LINE_BYTES as LINE_BYTES

Threads = Literal["openmp", "workgroups"]


@dataclass(frozen=True, kw_only=True)
class Target(Core):
    cpu: str
    """LLVM's name for the CPU."""
    triple: str


@dataclass(frozen=True)
class Options:
    target: Target
    strict_fp: bool = False
    """Neither fuse multiplies with adds, nor reorder sums, nor flush subnormals."""
    threads: Threads | None = None
    """What runs the trips of an scf.forall side by side: OpenMP's threads, or IREE's workgroups."""


@cache
def _host() -> Target:
    from llvmlite import binding

    cpu = binding.get_host_cpu_name()
    if binding.get_process_triple().startswith(("aarch64", "arm64")):
        return target_for(cpu if cpu in CORES else "cortex-a53")
    # A virtual machine may hide features that its CPU's name implies.
    present = {name for name, enabled in binding.get_host_cpu_features().items() if enabled}
    candidates = (cpu, "x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64")
    return target_for(next(name for name in candidates if name in CORES and CORES[name].features <= present))


def target_for(cpu: str) -> Target:
    """The target for `host` or for one of LLVM's names of x86-64 and AArch64 CPUs."""
    if cpu == "host":
        return _host()
    if cpu == "generic":  # IREE's name for the baseline.
        cpu = "x86-64"
    if cpu not in CORES:
        from difflib import get_close_matches

        near = get_close_matches(cpu.lower(), ["host", *CORES], n=5) or ["host", "x86-64-v3", "znver4"]
        raise CompileError(None, f"unknown CPU {cpu!r}; did you mean {', '.join(near)}?")
    core = CORES[cpu]
    return Target(**vars(core), cpu=cpu, triple=f"{'x86_64' if core.is_x86 else 'aarch64'}-unknown-linux-gnu")


def host_can_run(target: Target) -> bool:
    """Whether this machine has the vector instructions that code for `target` may use."""
    return target.features <= _host().features
