"""Compiles a network's dispatches apart from it, side by side or from the cache.

    func.func private @d(%x, %w) {               func.func private @d(%x, %packed) {workspace_bytes = N} {
      linalg.matmul ...                            return (tensor.empty)
    }                                     =>     }
    call @d(%x, constant W)                      call @d(%x, constant pack(W))

The placeholder then goes through the remaining passes with its callers, which plan the memory as usual, and
the backend puts the compiled code in its place. The object is the same as if the passes had run on the
whole module. So when anything goes wrong here the module is left whole, and those passes report it.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from xdsl.dialects.builtin import AffineMapAttr, FunctionType, ModuleOp, SymbolRefAttr
from xdsl.ir import Block, Region
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index, apply_map
from iree_lite.analysis.network import calls_by_callee, is_weight
from iree_lite.analysis.size_map import dynamic_sizes_map, has_size_map, size_arguments
from iree_lite.analysis.values import is_array, is_static, is_tensor
from iree_lite.compiler.dispatch import CompiledDispatch, compile_dispatch, isolated
from iree_lite.compiler.settings import Settings
from iree_lite.dialects.upstream import func, tensor
from iree_lite.passes.graph.weights import Arguments, set_arguments, weight_positions
from iree_lite.passes.memory.workspace import WORKSPACE_BYTES
from iree_lite.passes.normalize.cse import structure_key
from iree_lite.passes.syntax import Step
from iree_lite.pipeline import Driver, InternalError
from iree_lite.rewrite.builder import Builder
from iree_lite.support.cache import digest
from iree_lite.support.diagnostics import CompileError, Diagnostic, listening
from iree_lite.support.pool import Pool, Task
from iree_lite.support.walking import all_ops

Dispatches = Mapping[func.FuncOp, Sequence[func.CallOp]]
"""Each dispatch with its calls."""
_APART = "the dispatches"


def unless_reported(work: Callable[[], bytes]) -> bytes | None:
    """The result of some work, or None if it has an error or a warning to show. Nothing is shown."""
    heard: list[Diagnostic] = []
    try:
        with listening(heard.append):
            result = work()
    except (CompileError, InternalError):
        return None
    return result if all(diagnostic.severity == "remark" for diagnostic in heard) else None


def _is_separable(dispatch: func.FuncOp, calls: Sequence[func.CallOp]) -> bool:
    """Whether a dispatch is still as it was formed: on tensors, self-contained, its weights marked."""
    arguments, results = dispatch.body.block.args, calls[0].results
    arrays = [*filter(is_array, arguments), *results]
    if not results or not all(map(is_tensor, arrays)):
        return False
    if not has_size_map(dispatch) and not all(map(is_static, arrays)):
        return False
    for op in all_ops(dispatch):  # The messages of assertions go into the callers' signatures.
        if op.name == "cf.assert" or any(isinstance(each, SymbolRefAttr) for each in op.properties.values()):
            return False
    return weight_positions(calls) == [argument.index for argument in arguments if is_weight(argument)]


def separable_dispatches(module: ModuleOp) -> Dispatches:
    """The dispatches that can be compiled by themselves."""
    return {op: calls for op, calls in calls_by_callee(module).items() if _is_separable(op, calls)}


def _distinct(dispatches: Dispatches, settings: Settings) -> list[tuple[ModuleOp, list[func.FuncOp]]]:
    """What there is to compile, each with the dispatches that it serves. Two callers may have equal ones."""
    found: dict[Hashable, tuple[ModuleOp, list[func.FuncOp]]] = {}
    for dispatch in dispatches:
        module = isolated(dispatch)
        key = dispatch if settings.options.line_tables else structure_key(module, {})
        found.setdefault(key, (module, []))[1].append(dispatch)
    return list(found.values())


def _packed_arguments(compiled: CompiledDispatch, calls: Sequence[func.CallOp]) -> list[Arguments]:
    arguments: list[Arguments] = [list(call.operands) for call in calls]
    for packing in compiled.packings:
        arguments = packing.applied(arguments)
    return arguments


def _make_placeholder(dispatch: func.FuncOp, call: func.CallOp, workspace_bytes: AffineMap | None) -> None:
    """Give a dispatch the type of its call, and a body that does nothing."""
    block = Block([end := func.ReturnOp()], arg_types=call.operand_types)
    dispatch.detach_region(dispatch.body).drop_all_references()
    dispatch.add_region(Region(block))
    dispatch.function_type = FunctionType.from_lists(call.operand_types, call.result_types)
    dispatch.arg_attrs = None
    b = Builder(end)
    for position, type in enumerate(call.result_types, len(block.args)):
        dynamic_sizes: list[Index] = []
        if has_size_map(dispatch):
            symbols = [*map(b.facts.of, size_arguments(dispatch))]
            dynamic_sizes = apply_map(dynamic_sizes_map(dispatch, position), symbols)
        end.operands = [
            *end.operands,
            *b.create(tensor.EmptyOp, [*map(b.index, dynamic_sizes)], [type]).results,
        ]
    if workspace_bytes is not None:
        dispatch.attributes[WORKSPACE_BYTES] = AffineMapAttr(workspace_bytes)


def compile_apart(
    dispatches: Dispatches,
    steps: Sequence[Step],
    settings: Settings,
    driver: Driver,
    pool: Pool,
) -> dict[str, bytes]:
    """Compile dispatches and leave placeholders. Returns their objects by name, or none if one failed."""
    fingerprint = cache(partial(settings.fingerprint, steps))
    timer = Driver()

    def task(module: ModuleOp) -> Task:
        return Task(
            key=lambda: digest([fingerprint(), settings.cache_text(module)]),
            work=lambda: unless_reported(lambda: compile_dispatch(module, steps, settings, timer).to_bytes()),
        )

    distinct = _distinct(dispatches, settings)
    finished: dict[func.FuncOp, tuple[CompiledDispatch, list[Arguments]]] = {}
    with driver.stage(_APART), suppress(CompileError):  # Packing fails if a weight comes out undefined.
        for number, result in pool.results([task(module) for module, _ in distinct]):
            with timer.stage("the packing of weights"):
                code = CompiledDispatch.from_bytes(result)
                for dispatch in distinct[number][1]:
                    finished[dispatch] = code, _packed_arguments(code, dispatches[dispatch])
    for stage, seconds in timer.seconds.items():  # What remains is the cache, and waiting for workers.
        driver.seconds[stage] = driver.seconds.get(stage, 0) + seconds
        driver.seconds[_APART] -= seconds
    if len(finished) < len(dispatches):
        return {}

    with driver.stage(_APART):
        for dispatch, calls in dispatches.items():
            code, arguments = finished[dispatch]
            for call, passed in zip(calls, arguments):
                set_arguments(call, passed)
            _make_placeholder(dispatch, calls[0], code.workspace_bytes)
    return {dispatch.sym_name.data: code.object_code for dispatch, (code, _) in finished.items()}
