"""--passes-after: the pipelines that a user adds at the ends of the compiler's stages."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from iree_lite.passes.base import Pass
from iree_lite.passes.syntax import PipelineError, Step, parse_steps, passes_in, spelling
from iree_lite.pipeline import PASSES, STAGES, UnknownPass, find_pass
from iree_lite.support.diagnostics import did_you_mean

_ORDER = list(STAGES)


@dataclass(frozen=True)
class AddedPipeline:
    stage: str
    steps: tuple[Step, ...]

    def __str__(self) -> str:
        return f"{self.stage}={','.join(map(spelling, self.steps))}"


@dataclass(frozen=True)
class AddedPasses:
    plugins: tuple[type[Pass], ...] = ()
    pipelines: tuple[AddedPipeline, ...] = ()

    def extended(self, texts: Iterable[str]) -> "AddedPasses":
        """With more pipelines, each spelled STAGE=PIPELINE. Raises `PipelineError`."""
        return replace(self, pipelines=(*self.pipelines, *map(self._parse, texts)))

    def _parse(self, text: str) -> AddedPipeline:
        stage, has_stage, pipeline = text.partition("=")
        if not has_stage or stage not in STAGES:
            raise PipelineError(
                f"expected STAGE=PIPELINE in '{text}', with a stage among {', '.join(STAGES)}"
            )
        try:
            return AddedPipeline(
                stage, tuple(parse_steps(pipeline, partial(find_pass, plugins=self.plugins)))
            )
        except UnknownPass as error:
            known = [*PASSES, *(plugin.name for plugin in self.plugins)]
            raise PipelineError(f"no pass is called '{error}'.{did_you_mean(str(error), known)}") from None

    def after(self, stage: str) -> list[Step]:
        return [step for pipeline in self.pipelines if pipeline.stage == stage for step in pipeline.steps]

    def split_after(self, stage: str) -> tuple[list[str], list[str]]:
        """The spellings of the pipelines up to the end of a stage, and those of the later ones."""
        last = _ORDER.index(stage)
        past = [str(pipeline) for pipeline in self.pipelines if _ORDER.index(pipeline.stage) <= last]
        return past, [text for text in map(str, self.pipelines) if text not in past]

    def runs_before(self, stage: str | None) -> bool:
        return stage is not None and any(map(self.after, _ORDER[: _ORDER.index(stage)]))

    def resumed(self, ran: Sequence[str], to_run: Sequence[str]) -> "AddedPasses":
        """What is left for a module that --compile-to printed. No pipeline is run on it a second time.

        Those that the first run did not reach still hold, unless this run has its own for their stage.
        """
        fresh, unmatched = list[AddedPipeline](), list(ran)
        for pipeline in self.pipelines:
            if str(pipeline) in unmatched:
                unmatched.remove(str(pipeline))
            else:
                fresh.append(pipeline)
        stages = {pipeline.stage for pipeline in fresh}
        kept = [text for text in to_run if text.partition("=")[0] not in stages]
        return replace(self, pipelines=tuple(fresh)).extended(kept)

    def _passes(self) -> Iterator[Pass]:
        return passes_in(step for pipeline in self.pipelines for step in pipeline.steps)

    @property
    def needs_whole_module(self) -> bool:
        """Whether a pass that runs once the dispatches are formed may look beyond one of them."""
        later = (step for stage in _ORDER[1:] for step in self.after(stage))
        return not all(step.per_function for step in passes_in(later))

    @property
    def is_cacheable(self) -> bool:
        """What a class that came from no file does may depend on anything in its process."""
        return all(plugin.loaded_from and plugin.loaded_from.digest for plugin in self.plugins)

    def _option_files(self) -> list[Path]:
        """The files that options name, such as the library of a transform script."""
        values = (getattr(step, field.name) for step in self._passes() for field in dataclasses.fields(step))
        names = (name for value in values if isinstance(value, str) for name in (value, *value.split(",")))
        return [Path(name) for name in dict.fromkeys(names) if os.path.isfile(name)]

    def files(self) -> Sequence[Path]:
        """All the files that the passes are made of or are known to read."""
        sources = (file for cls in self.plugins if cls.loaded_from for file in cls.loaded_from.files)
        return list(dict.fromkeys([*sources, *self._option_files()]))

    def fingerprint(self) -> list[str | bytes]:
        """What a cache's key has to cover."""
        code = [plugin.loaded_from.digest for plugin in self.plugins if plugin.loaded_from]
        data = [file.read_bytes() for file in self._option_files() if os.access(file, os.R_OK)]
        return [*map(str, self.pipelines), *code, *data]
