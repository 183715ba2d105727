"""LLVM's names for instruction set extensions, and what a list such as `+avx512f,-bmi2` does to a CPU.

LLVM applies the list by itself when it picks instructions. The passes need to know the outcome too, for the
few features that they ask about, so the table here says which feature needs which.
"""

from collections.abc import Iterable, Sequence
from functools import cache

from iree_lite.support.diagnostics import CompileError

# The x86 features that need others, by what they need.
_X86_NEEDS = {
    "sse": "sse2",
    "sse2": "aes gfni kl pclmul sha sse3 widekl",
    "sse3": "sse4a ssse3",
    "ssse3": "sse4.1",
    "sse4.1": "sse4.2",
    "sse4.2": "avx",
    "avx": "avx2 f16c fma fma4 sm3 vpclmulqdq xop",
    "avx2": "avxifma avxneconvert avxvnni avxvnniint16 avxvnniint8 sha512 sm4 vaes",
    "avx2 f16c fma": "avx512f",
    "avx512f": "avx512bw avx512cd avx512dq avx512ifma avx512vl avx512vnni avx512vp2intersect avx512vpopcntdq",
    "avx512bw": "avx512bf16 avx512bitalg avx512fp16 avx512vbmi avx512vbmi2",
    "avx512bf16 avx512dq avx512vl avx512vnni": "avx10.1",
    "avx10.1": "avx10.1-512 avx10.2 avx10.2-512",
}
_NEEDS = {name: needed.split() for needed, names in _X86_NEEDS.items() for name in names.split()}

_OTHER_X86 = """
    64bit adx amx-avx512 amx-bf16 amx-complex amx-fp16 amx-fp8 amx-int8 amx-movrs amx-tf32 amx-tile bmi bmi2
    ccmp cf cldemote clflushopt clwb clzero cmov cmpccxadd crc32 cx16 cx8 egpr enqcmd ermsb evex512 fsgsbase
    fsrm fxsr hreset invpcid lwp lzcnt mmx movbe movdir64b movdiri movrs mwaitx ndd nf nopl pconfig pku
    popcnt ppx prefetchi prfchw ptwrite push2pop2 raoint rdpid rdpru rdrnd rdseed rtm sahf serialize sgx
    shstk sse tbm tsxldtrk uintr usermsr waitpkg wbnoinvd x87 xsave xsavec xsaveopt xsaves zu
"""
_AARCH64 = """
    aes altnzcv am amvs bf16 brbe bti ccdp ccidx ccpp chk clrbhb cmpbr complxnum cpa crc crypto cssc d128
    dit dotprod ecv ete f32mm f64mm f8f16mm f8f32mm faminmax fgt flagm fp-armv8 fp16fml fp8 fp8dot2 fp8dot4
    fp8fma fpac fprcvt fptoint fullfp16 gcs hbc hcx i8mm ite jsconv lor ls64 lse lse128 lse2 lsfe lsui lut
    mec mops mpam mte neon nmi nv occmo outline-atomics pan pauth pauth-lr pcdphint perfmon pops predres
    rand ras rasv2 rcpc rcpc-immo rcpc3 rdm reserve-x18 rme sb sel2 sha2 sha3 sm4 sme sme-b16b16 sme-f16f16
    sme-f64f64 sme-f8f16 sme-f8f32 sme-fa64 sme-i16i64 sme-lutv2 sme-mop4 sme-tmop sme2 sme2p1 sme2p2 spe
    spe-eef specres2 ssbs ssve-aes ssve-bitperm ssve-fexpa ssve-fp8dot2 ssve-fp8dot4 ssve-fp8fma sve sve-aes
    sve-aes2 sve-b16b16 sve-bfscale sve-bitperm sve-f16f32mm sve-sha3 sve-sm4 sve2 sve2-aes sve2-bitperm
    sve2-sha3 sve2-sm4 sve2p1 sve2p2 the tlbiw trbe v8a v8r v8.1a v8.2a v8.3a v8.4a v8.5a v8.6a v8.7a v8.8a
    v8.9a v9a v9.1a v9.2a v9.3a v9.4a v9.5a v9.6a v9.7a wfxt xs
"""
X86_FEATURES = frozenset([*_NEEDS, *_OTHER_X86.split()])
AARCH64_FEATURES = frozenset(_AARCH64.split())

_UNUSED = frozenset({"amx-transpose", "avx10v2aux", "avx512bmm", "avx512er", "avx512pf", "jmpabs",
                     "prefetchwt1", "tme"})  # fmt: skip
"""Features that some version of IREE lists and that our LLVM lacks, so it never uses their instructions."""
_REQUIRED = frozenset({"64bit", "sse", "sse2", "fp-armv8", "neon"})
"""The C ABIs pass floats in the registers that these bring."""

_FULL_AVX512 = frozenset({"avx512bw", "avx512dq", "avx512vl"})
_AVX512_DOTS = frozenset({"avx512vnni", "avx512bf16"})
_ASKED_ABOUT = _FULL_AVX512 | _AVX512_DOTS | {"sse2", "sse4.1", "avx", "f16c", "fma", "avx2", "avx512f"}
_ASKED_ABOUT |= {"avxvnni"}
_AARCH64_DOTS = frozenset({"dotprod", "i8mm", "bf16"})


@cache
def _implied(feature: str) -> frozenset[str]:
    """An x86 feature with all those that it needs."""
    return frozenset({feature}).union(*map(_implied, _NEEDS.get(feature, ())))


def parse_switches(text: str, is_x86: bool) -> tuple[str, ...]:
    """The switches in a list such as `+avx2,-fma`. Raises a CompileError for one that cannot be honoured."""
    known = X86_FEATURES if is_x86 else AARCH64_FEATURES
    switches = [word.strip() for word in text.split(",") if word.strip()]
    for switch in switches:
        sign, name = switch[0], switch[1:]
        if sign not in "+-":
            raise CompileError(None, f"the CPU feature {switch!r} needs a + or a - before it")
        if name not in known | _UNUSED:
            from difflib import get_close_matches

            near = get_close_matches(name, sorted(known))
            hint = f"; did you mean {', '.join(near)}?" if near else ""
            raise CompileError(None, f"unknown {'x86-64' if is_x86 else 'AArch64'} feature {name!r}{hint}")
        if sign == "-" and name in _REQUIRED:
            raise CompileError(None, f"the CPU feature {name!r} cannot be turned off")
    # Our LLVM has no AVX-512 without its 512-bit registers.
    switches = ["-avx512f" if switch == "-evex512" else switch for switch in switches]
    return tuple(switch for switch in switches if switch[1:] in known)


def switched(features: Iterable[str], switches: Sequence[str]) -> frozenset[str]:
    """The features that passes may count on after the switches, which apply in order.

    Turning a feature on turns on what it needs, and turning one off turns off what needs it.
    """
    enabled = set(features)
    if "neon" in enabled:
        last_signs = {switch[1:]: switch[0] for switch in switches if switch[1:] in _AARCH64_DOTS}
        return frozenset(name for name in enabled | set(last_signs) if last_signs.get(name) != "-")
    for switch in switches:
        name = switch[1:]
        if switch.startswith("+"):
            enabled |= _implied(name)
        else:
            enabled = {feature for feature in enabled if name not in _implied(feature)}
    if not enabled >= _FULL_AVX512:  # The passes use the dot instructions at every width.
        enabled -= _AVX512_DOTS
    return _ASKED_ABOUT & enabled
