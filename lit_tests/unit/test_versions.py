"""Each version of a dynamic op gives the right result, on both sides of the sizes at which it takes over."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import iree_lite
from iree_lite.support.diagnostics import listening

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from bench import twins


@pytest.mark.parametrize(
    ("make", "dynamic", "threads"),
    [(twins.matmul, "mnk", None), (twins.bias, "mn", "openmp"), (twins.column_sums, "mn", None)],
)
def test_every_size_has_a_version(make, dynamic, threads):
    remarks, random = [], np.random.default_rng(0)
    with listening(lambda remark: remarks.append(remark.message)):
        text = make(*[1] * len(dynamic), dynamic).text
        function = iree_lite.compile(text, cpu="x86-64-v3", codegen_cpu="host", threads=threads)
    assert any("has a version" in remark for remark in remarks)

    for sizes in product((0, 1, 2, 8, 9, 16, 17, 300), (0, 1, 2, 8, 9, 70), *[(0, 37)] * ("k" in dynamic)):
        program = make(*sizes, dynamic)
        inputs = [random.integers(-9, 9, shape).astype(np.float32) for shape in program.shapes]
        np.testing.assert_array_equal(function(*inputs), program.numpy(*inputs), f"at sizes {sizes}")
