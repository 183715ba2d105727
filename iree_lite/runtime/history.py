"""Following each dispatch through the output of IREE's --mlir-print-ir-after-all.

Most of those dumps are a lone function. What it lacks, its workgroup count, globals and imports, is
taken from the latest dump that showed the module around it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.workgroup_count import WorkgroupCount, stated_count
from iree_lite.dialects import new_context
from iree_lite.passes.normalize.dispatches import set_workgroup_count
from iree_lite.runtime.interface import entry_points, evaluated, name_of
from iree_lite.support.diagnostics import CompileError, Position
from iree_lite.support.dumps import Dump, dumps_in, without_host_code
from iree_lite.support.parsing import parse_module
from iree_lite.support.verification import verify

_FUNCTION = re.compile(r'func\.func (?:public )?@"?([^\s("]+)"?\(\)|"func\.func".*sym_name = "(.*?)"')
_GLOBAL = re.compile(r'^ *("?memref\.global\b.*|func\.func private .*hal\.import.*)', re.MULTILINE)


@dataclass
class History:
    """The dumps of one dispatch, in order, up to its conversion to the LLVM dialect."""

    name: str
    filename: str
    dumps: list[Dump] = field(default_factory=list)
    _globals: list[str] = field(default_factory=list)
    _count: tuple[WorkgroupCount, ModuleOp] | None = None

    def position(self, dump: Dump) -> Position:
        return Position(self.filename, dump.line, 1)

    def read(self, dump: Dump) -> tuple[ModuleOp, Operation]:
        """A dump as a module, and the dispatch in it. The dumps have to be read in order."""
        if dump.failed:
            raise CompileError(self.position(dump), "the pass failed")
        text = without_host_code(dump.text) or dump.text
        if own_globals := _GLOBAL.findall(text):
            self._globals = own_globals
        elif "memref.get_global" in text or "call @" in text:
            text = "\n".join([text, *self._globals])

        module = parse_module(new_context(), text, self.filename, dump.line)
        verify(module)
        function = next((op for op in entry_points(module) if name_of(op) == self.name), None)
        if function is None:
            raise CompileError(self.position(dump), f"it does not define @{self.name}")
        if count := stated_count(function):
            self._count = count, module
        return module, function

    def supply_count(
        self, function: Operation, constants: Sequence[int], fallback: Sequence[int] | None = None
    ) -> Sequence[int] | None:
        """Give the function that was read last the latest count that any dump stated, and return that."""
        sizes = evaluated(*self._count, constants) if self._count else fallback
        if sizes:
            set_workgroup_count(function, sizes)
        return sizes


def _dispatch_names(dump: Dump) -> Iterator[str]:
    return iter(dict.fromkeys(custom or generic for custom, generic in _FUNCTION.findall(dump.text)))


def histories(text: str, filename: str) -> list[History]:
    """One for each dispatch. IREE may compile several programs in a run, whose dispatches share names."""
    found: list[History] = []
    current: dict[str, History] = {}
    for dump in dumps_in(text):
        has_bindings = "hal.interface.binding.subspan" in dump.text
        starts_anew = dump.pass_name.startswith("MaterializeInterfaces")
        for name in _dispatch_names(dump):
            if has_bindings and (starts_anew or name not in current):
                current[name] = History(name, filename)
                found.append(current[name])
            if name in current and "!stream.binding" not in dump.text:
                current[name].dumps.append(dump)
    return found
