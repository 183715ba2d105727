"""Compiles an executable that IREE dumped into kernels for IREE's own runtime. See docs/iree.md.

A `CompileError` from here says why the executable has to be left to IREE.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import Float8E4M3FNType, Float8E8M0FNUType, ModuleOp, NoneAttr, TensorType, i1
from xdsl.ir import Operation

from iree_lite.analysis.signature import Signature, signatures
from iree_lite.analysis.targets import executable_target
from iree_lite.analysis.values import constant_of, element_of
from iree_lite.analysis.workgroups import NoRoom
from iree_lite.backend import elf
from iree_lite.backend.emit import emit
from iree_lite.backend.stub import Variant, exports, stub
from iree_lite.compiler.added_passes import AddedPasses
from iree_lite.dialects import hal
from iree_lite.dialects.dispatch_tensors import WorkgroupCountOp
from iree_lite.dialects.encoding import VALUE_ENCODINGS, PackedStorageAttr
from iree_lite.dialects.executables import symbol_in
from iree_lite.dialects.linalg_ext import AttentionOp, GatherOp, SortOp
from iree_lite.dialects.upstream import func
from iree_lite.passes.codegen.distribute import Distribute
from iree_lite.passes.codegen.stage import StageOperands
from iree_lite.passes.schedule.apply import ApplyLoadedSchedules
from iree_lite.passes.schedule.configure import Configure
from iree_lite.passes.syntax import Step
from iree_lite.pipeline import Driver, compile_steps
from iree_lite.support.diagnostics import CompileError, remark
from iree_lite.target.elements import is_small_float
from iree_lite.target.machines import X86_LEVELS, Options, Target, target_for, with_features

_FORMATS = ("embedded-elf-x86_64", "system-elf-x86_64")
_KNOWN_ENCODINGS = (NoneAttr, PackedStorageAttr, *VALUE_ENCODINGS)
_BIT_MOVERS = ("arith.constant", "arith.bitcast", "arith.select")
_PAGE_BYTES = 4096


def executable_in(module: ModuleOp) -> hal.ExecutableOp:
    if len(ops := list(module.ops)) != 1 or not isinstance(ops[0], hal.ExecutableOp):
        raise CompileError(module, "expected one hal.executable and nothing else")
    return ops[0]


def _check_export(op: hal.ExportOp, modules: Sequence[ModuleOp]) -> None:
    if op.layout.has_sets:
        raise CompileError(op, "it is in the syntax of an IREE older than 3.0")
    end = op.count.last_block.last_op if op.count.last_block else None
    if end is None or not all(
        isinstance(count.owner, WorkgroupCountOp) or constant_of(count) == 1 for count in end.operands
    ):
        raise CompileError(op, "it sets its own number of workgroups")
    function = symbol_in(modules[0], op.function_name) if len(modules) == 1 else None
    if not isinstance(function, func.FuncOp) or not function.body.blocks:
        raise CompileError(op, "its export has no func.func with a body")


def _holds_plain_booleans(binding: hal.BindingSubspanOp) -> bool:
    """IREE's own dumps have none: they bind bytes, and truncate them."""
    type = getattr(binding.result.type, "tensor", binding.result.type)
    return element_of(type) == i1 and not isinstance(getattr(type, "encoding", None), PackedStorageAttr)


def _why_small_floats_differ(op: Operation) -> str | None:
    """IREE emulates floats of 8 bits or fewer, and does not always get the nearest number."""
    if not op.name.startswith(("arith.", "math.", "iree_lite.rounded")) or op.name in _BIT_MOVERS:
        return None
    for element in map(element_of, op.result_types):
        if isinstance(element, Float8E8M0FNUType):
            return f"IREE truncates to {element}, where we round"
        if is_small_float(element):
            return f"IREE rounds to 0 what lies just below the least normal {element}"
    if any(isinstance(element_of(type), Float8E4M3FNType) for type in op.operand_types):
        return "IREE reads the negative NaN of f8E4M3FN as -480"
    return None


def _why_iree_differs(op: Operation) -> str | None:
    """Where IREE's CPU back end departs from an op's definition, or makes another choice than ours."""
    if isinstance(op, GatherOp) and list(op.axes) != sorted(op.axes):
        return "IREE applies the inverse of a gather's dimension_map"
    if isinstance(op, AttentionOp) and op.changes_scores:
        return "IREE runs the body of an attention on scores that are scaled by log2(e)"
    if isinstance(op, SortOp) and len(op.inputs) > 1 and not op.is_stable:
        return "IREE's sort orders ties in its own way, unless is_stable(true) is given"
    if isinstance(op, hal.BindingSubspanOp) and _holds_plain_booleans(op):
        return "IREE reads only the low bit of each byte of an i1 binding"
    return _why_small_floats_differ(op)


def _check(variant: hal.VariantOp) -> None:
    """Refuse whatever IREE would give another meaning than we do."""
    if (format := variant.target.data.get(1).data) not in _FORMATS:
        raise CompileError(variant, f"its format is {format!r}, not x86-64 ELF")
    if variant.objects or not exports(variant):
        raise CompileError(variant, "it links objects of its own, or has no export")
    for op in exports(variant):
        _check_export(op, [inner for inner in variant.body.ops if isinstance(inner, ModuleOp)])
    for op in variant.walk():
        if reason := _why_iree_differs(op):
            raise CompileError(op, reason)
        if isinstance(op, hal.BindingSubspanOp):
            type = getattr(op.result.type, "tensor", op.result.type)
            if isinstance(type, TensorType) and not isinstance(type.encoding, _KNOWN_ENCODINGS):
                raise CompileError(
                    op, "a binding has an encoding that is neither packed storage nor data tiling"
                )


def default_memory(target: Target) -> int:
    """IREE gives a worker as much as its L2 cache holds. An x86-64 level does not say how much that is."""
    return target.l2_bytes // 2 if target.cpu in X86_LEVELS else target.l2_bytes


def _misfit(
    variant: hal.VariantOp, kernels: Sequence[Signature], limit: int, winograd: bool
) -> NoRoom | None:
    if (needed := max((kernel.memory for kernel in kernels), default=0)) > limit:
        return NoRoom(variant, f"it needs {needed} bytes of workgroup memory, and there are {limit}")
    if winograd and any(kernel.workgroups == 1 and kernel.memory for kernel in kernels):
        return NoRoom(variant, "with Winograd, its steps would have to run in a single workgroup")
    return None


@dataclass(frozen=True)
class Settings:
    cpu: str | None = None
    strict_fp: bool = False
    winograd: bool = False
    reconfigure: bool = False
    tile_sizes: Sequence[int] = ()
    memory: int | None = None
    """The most workgroup memory to ask for, in bytes."""
    cpu_features: str = ""
    line_tables: bool = False
    added: AddedPasses = field(default_factory=AddedPasses)
    schedules: ApplyLoadedSchedules | None = None
    run: Callable[[Sequence[Step], ModuleOp, Options], object] = field(default_factory=lambda: Driver().run)

    def _attempts(self, memory: int) -> Iterator[tuple[bool, list[Step]]]:
        """Lists of passes, from the fastest code to the least scratch, and whether each tries Winograd."""
        large, small = memory * 3 // 4 + 1, memory // 4 + 1  # What a chunk may hold; 0 is any amount.
        ways = [(True, large, ())] * self.winograd + [(False, most, ()) for most in (0, large, small)]
        for winograd, most, skipped in (*ways, (False, 0, StageOperands), (False, 0, Configure)):
            apply = None if skipped else self.schedules
            choices = self.reconfigure, self.tile_sizes, winograd
            steps = compile_steps(*choices, threads=True, after=self.added.after, apply_schedules=apply)
            steps = [step for step in steps if not isinstance(step, skipped)]
            choosers = Configure | Distribute
            yield winograd, [replace(s, max_bytes=most) if isinstance(s, choosers) else s for s in steps]

    def lowered(self, variant: hal.VariantOp) -> tuple[ModuleOp, Options]:
        """A variant's exports in the LLVM dialect, each as the entry point of a workgroup."""
        _check(variant)
        target = target_for(self.cpu) if self.cpu else executable_target(variant, variant.target)
        options = Options(with_features(target, self.cpu_features), self.strict_fp, "workgroups")
        if not options.target.is_x86:
            raise CompileError(variant, f"its format is x86-64, which {options.target.cpu} is not")
        limit = default_memory(options.target) if self.memory is None else self.memory
        limit, refusal = limit - limit % _PAGE_BYTES, None
        for winograd, steps in self._attempts(limit):
            if refusal:
                remark(variant, f"compiled again in a plainer way: {refusal.diagnostic.message}")
            try:
                self.run(steps, module := ModuleOp([variant.clone()]), options)
            except NoRoom as error:
                refusal = error
                continue
            if not (refusal := _misfit(variant, signatures(module), limit, winograd)):
                return module, options
        assert refusal is not None
        raise refusal

    def _variant(self, variant: hal.VariantOp, prefix: str) -> Variant:
        module, options = self.lowered(variant)
        object_code = emit(module, replace(options, line_tables=self.line_tables), "obj", prefix)
        if imports := elf.read(object_code).undefined():
            raise CompileError(variant, f"it would call {', '.join(imports)}, which IREE does not provide")
        kernels = {kernel.name: kernel for kernel in signatures(module, prefix)}
        if hidden := next((op for op in exports(variant) if op.function_name not in kernels), None):
            raise CompileError(hidden, "its export's function is private")
        return Variant(variant, object_code, kernels)

    def stub(self, module: ModuleOp, text: str, prefix: str = "") -> str:
        """The stub of the executable in a module. A digest of its `text` keeps its symbols unique."""
        executable, digest = executable_in(module), hashlib.sha256(text.encode()).hexdigest()[:12]
        variants = [op for op in executable.body.ops if isinstance(op, hal.VariantOp)]
        if not variants:
            raise CompileError(executable, "it has no variant")
        prefix = prefix or "iree_lite_"
        return stub(
            executable, [self._variant(op, f"{prefix}{digest}_{n}_") for n, op in enumerate(variants)]
        )
