"""A seeded slice of the fuzzer's campaign, and that the fuzzer finds, shrinks and reports a fault."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from fuzzer.campaign import Verdict, check_each_pass, check_native, judge_apart, shrink, warm_up
from fuzzer.cases import batch

from iree_lite.dialects.upstream import arith
from iree_lite.rewrite.editing import find
from iree_lite.runtime.interface import entry_points, interpreted


@pytest.fixture(scope="module")
def cases():
    warm_up()
    return batch(seed=1, length=3)


@pytest.mark.parametrize(("check", "part"), [(check_native, slice(16)), (check_each_pass, slice(16, 20))])
def test_random_programs(cases, check, part):
    verdicts = list(judge_apart(cases[part], check))
    for case, verdict in zip(cases[part], verdicts):
        assert not verdict.is_failure, verdict.lit_test(case)
    assert sum(verdict.kind == "passed" for verdict in verdicts) > len(verdicts) * 0.7


def test_a_miscompile_is_found_and_shrunk_to_a_lit_test(cases, tmp_path):
    def with_a_fault(case, module, reference):
        """Swaps the operands of each subtraction."""
        for op in (ops := list(find(module, (arith.SubiOp, arith.SubfOp)))):
            op.operands = op.operands[::-1]
        problem = ops and reference.mismatch(interpreted(module, entry_points(module)[0]))
        return Verdict("wrong", problem) if problem else Verdict("passed")

    longer = [replace(case, steps=(*case.steps, ("made", "needless"))) for case in cases]
    verdicts = zip(longer, judge_apart(longer, with_a_fault))
    case, verdict = next((case, verdict) for case, verdict in verdicts if verdict.kind == "wrong")
    small, same = shrink(case, verdict, with_a_fault)
    assert same.signature == verdict.signature
    assert len(small.program().text) < len(case.program().text)

    # The real compiler has no such fault, so the test that was written passes.
    (tmp_path / "case.mlir").write_text(same.lit_test(small))
    config = (Path(__file__).parents[1] / "lit.cfg.py").read_text()
    (tmp_path / "lit.cfg.py").write_text(f"{config}\nconfig.test_exec_root = {str(tmp_path)!r}")
    subprocess.run([Path(sys.executable).with_name("lit"), "-v", tmp_path], check=True)
