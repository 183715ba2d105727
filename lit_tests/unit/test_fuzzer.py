"""A seeded slice of the fuzzer's campaign, and that the fuzzer finds, shrinks and reports a fault."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from fuzzer.aarch64 import Emulator
from fuzzer.campaign import Campaign, warm_up
from fuzzer.cases import draw
from fuzzer.checks import Verdict, check_each_pass, check_native
from fuzzer.elements import FAMILIES, USUAL

from iree_lite.dialects.upstream import arith
from iree_lite.rewrite.editing import find
from iree_lite.runtime.interface import entry_points, interpreted
from iree_lite.target.elements import ELEMENTS


@pytest.fixture(scope="module", autouse=True)
def warm():
    environment = dict(os.environ)
    warm_up()
    yield
    os.environ.clear()
    os.environ.update(environment)


def small_cases(count, **choices):
    return [replace(draw(1, number, 2, **choices), largest=9) for number in range(count)]


def require_all_pass(check, cases):
    verdicts = list(Campaign(check, jobs=2).judge(cases))
    assert [case for case, _ in verdicts] == cases
    for case, verdict in verdicts:
        assert not verdict.is_failure, f"{case}\n{verdict.problem}"
    assert sum(verdict.kind == "passed" for _, verdict in verdicts) > len(cases) * 0.7


@pytest.mark.parametrize(("check", "count"), [(check_native, 16), (check_each_pass, 3)])
def test_random_programs(check, count):
    require_all_pass(check, small_cases(count))


def test_each_element_type_is_fuzzed():
    # One-bit integers with a sign are only spelled differently from i1.
    assert {*USUAL, *chain(*FAMILIES.values()), "si1", "ui1"} == set(ELEMENTS)


def swap_subtractions(module):
    ops = list(find(module, (arith.SubiOp, arith.SubfOp)))
    for op in ops:
        op.operands = op.operands[::-1]
    return bool(ops)


@cache
def with_subtractions():
    cases = small_cases(200, families=["usual"], recipes=["elementwise"])
    return [case for case in cases if "arith.sub" in case.program().text]


def test_aarch64_code_runs_under_qemu_in_each_abi(tmp_path):
    if not (emulator := Emulator.build(tmp_path)):
        pytest.skip("needs qemu-user and a cross compiler")

    def with_a_fault(case, module, reference, phase):
        swap_subtractions(module)
        return check_native(case, module, reference, phase, emulator)

    cases = [replace(case, cpu="neoverse-n1", threads=False) for case in with_subtractions()]
    for is_dispatch, dynamic_share in ((False, 0), (False, 0.9), (True, 0.5)):
        variants = [replace(case, is_dispatch=is_dispatch, dynamic_share=dynamic_share) for case in cases]
        case = next(
            case for case, verdict in Campaign(with_a_fault).judge(variants) if verdict.kind == "wrong"
        )
        require_all_pass(partial(check_native, emulator=emulator), [case])


def test_a_crash_and_an_endless_compile_are_verdicts():
    def check(case, module, reference, phase):
        phase("compiling")
        if case.cpu == "crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        while case.cpu == "hangs":
            pass
        return Verdict("passed")

    cases = [replace(with_subtractions()[0], cpu=cpu) for cpu in ("crashes", "hangs", "host")]
    assert [verdict for _, verdict in Campaign(check, limit=1).judge(cases)] == [
        Verdict("crashed", "it died of SIGKILL while compiling"),
        Verdict("slow", "compiling took over 1 s"),
        Verdict("passed"),
    ]


def test_a_miscompile_is_found_and_shrunk_to_a_lit_test(tmp_path):
    def with_a_fault(case, module, reference, phase):
        problem = swap_subtractions(module) and reference.mismatch(
            interpreted(module, entry_points(module)[0])
        )
        return Verdict("wrong", problem) if problem else Verdict("passed")

    campaign = Campaign(with_a_fault)
    longer = [replace(case, steps=(*case.steps, ("made", "needless"))) for case in with_subtractions()]
    case, verdict = next(pair for pair in campaign.judge(longer) if pair[1].kind == "wrong")
    small, same = campaign.shrink(case, verdict)
    assert same.signature == verdict.signature
    assert len(small.program().text) < len(case.program().text)

    # The real compiler has no such fault, so the test that was written passes.
    same.save(small, tmp_path / "case.mlir")
    config = (Path(__file__).parents[1] / "lit.cfg.py").read_text()
    (tmp_path / "lit.cfg.py").write_text(f"{config}\nconfig.test_exec_root = {str(tmp_path)!r}")
    subprocess.run([Path(sys.executable).with_name("lit"), "-v", tmp_path], check=True)
