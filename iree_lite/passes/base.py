"""The base class of every pass."""

import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp

from iree_lite.target.machines import Options


@dataclass(frozen=True)
class Plugin:
    """Where a user's pass came from."""

    name: str
    files: tuple[Path, ...] = ()
    """The file, and then those that it imports. A class that was handed over in Python has none."""
    digest: bytes = b""
    """Of those files, as they were loaded."""

    def place_of(self, error: BaseException | None) -> str:
        """The last line of the plugin that an exception passed through, or else just its name."""
        frames = traceback.extract_tb(error.__traceback__ if error else None)
        own = [frame for frame in frames if Path(frame.filename) in self.files]
        return f"{own[-1].filename}:{own[-1].lineno}" if own else self.name


@dataclass(frozen=True)
class Pass(ABC):
    """A rewrite of a module. Its name is its flag, its fields are the flag's options, and its
    docstring is its help."""

    name: ClassVar[str]
    per_function: ClassVar[bool] = False
    """A promise for --passes-after: the pass looks only inside each function, and not at its name."""
    loaded_from: ClassVar[Plugin | None] = None

    @abstractmethod
    def run(self, module: ModuleOp, options: Options) -> None: ...
