"""A pass that takes many steps, and needs the driver between them."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from iree_lite.passes.base import Pass
from iree_lite.target.machines import Options


def _no_pass(name: str) -> type[Pass]:
    raise LookupError(name)


class Host(NamedTuple):
    """What the driver does for such a pass."""

    find_pass: Callable[[str], type[Pass]] = _no_pass
    """Raises LookupError for an unknown name."""
    after_step: Callable[[str], None] = lambda step: None
    """Checks the module, as far as the flags ask for that. It is given the step's name, to blame."""


@dataclass(frozen=True)
class ScriptedPass(Pass):
    @abstractmethod
    def run_with(self, module: ModuleOp, options: Options, host: Host) -> None: ...

    def run(self, module: ModuleOp, options: Options) -> None:
        self.run_with(module, options, Host())
