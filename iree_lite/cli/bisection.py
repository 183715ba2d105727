"""iree-lite-run --bisect: say which of IREE's passes changed a result, and which dumps were not checked."""

import sys
from itertools import groupby

from iree_lite.cli.reporting import Source
from iree_lite.runtime.bisection import Trial, Verdict, bisect
from iree_lite.runtime.history import History, histories
from iree_lite.support.diagnostics import CompileError, Diagnostic, did_you_mean


def _chosen(source: Source, name: str | None, needs_one: bool) -> list[History]:
    found = histories(source.text, source.name)
    if not found:
        problem = "has no dump of a dispatch; it should be what iree-compile --mlir-print-ir-after-all prints"
        raise CompileError(None, f"{source.name} {problem}")
    names = [history.name for history in found]
    if name is not None and name not in names:
        raise CompileError(None, f"there is no dispatch '{name}'.{did_you_mean(name, names)}")
    if name is None and needs_one and len(found) > 1:
        choice = f"choose one of {', '.join(names)} with --function"
        raise CompileError(None, f"inputs and constants are for one dispatch; {choice}")
    return [history for history in found if name in (None, history.name)]


def _blame(verdict: Verdict) -> str:
    first, last = verdict.suspects[0].pass_name, verdict.suspects[-1].pass_name
    return last if len(verdict.suspects) == 1 else f"one of the passes from {first} to {last}"


def _report(history: History, verdict: Verdict) -> None:
    counts = (
        f"{len(verdict.agreed)} of {len(history.dumps)} dumps agree, {len(verdict.not_run)} could not run"
    )
    ending = f", then {_blame(verdict)} changes the result" if verdict.first_wrong else ""
    print(f"@{history.name}: {counts}{ending}")
    for message, group in groupby(verdict.not_run, key=lambda dump: verdict.not_run[dump].message):
        dumps = list(group)
        print(f"  not run: {verdict.not_run[dumps[0]].position or history.position(dumps[0])}: {message}")
        for dump in dumps:
            print(f"    line {dump.line}, after {dump.pass_name}")
    sys.stdout.flush()
    if verdict.first_wrong:
        message = f"{_blame(verdict)} changed the meaning of @{history.name}: {verdict.problem}"
        print(Diagnostic("error", message, history.position(verdict.first_wrong)), file=sys.stderr)


def bisect_dumps(source: Source, name: str | None, trial: Trial) -> None:
    """Exits with 1 if a pass is at fault, or if no dump of some dispatch could be run."""
    verdicts = []
    for history in _chosen(source, name, bool(trial.inputs or trial.constants)):
        verdicts.append(bisect(history, trial))
        _report(history, verdicts[-1])

    wrong = sum(verdict.first_wrong is not None for verdict in verdicts)
    unchecked = sum(not verdict.agreed for verdict in verdicts)
    not_run = sum(len(verdict.not_run) for verdict in verdicts)
    dispatches = f"{len(verdicts)} dispatch(es): {wrong} miscompiled, {unchecked} unchecked"
    print(f"{dispatches}; {not_run} dump(s) could not run")
    if wrong or unchecked:
        sys.exit(1)
