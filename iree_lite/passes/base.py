"""The base class of every pass."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp

from iree_lite.target.machines import Options


@dataclass(frozen=True)
class Pass(ABC):
    """A rewrite of a module. Its name is its flag, its fields are the flag's options, and its
    docstring is its help."""

    name: ClassVar[str]

    @abstractmethod
    def run(self, module: ModuleOp, options: Options) -> None: ...
