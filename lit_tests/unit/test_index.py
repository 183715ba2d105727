"""The index algebra against plain integers, on random expressions and at every point of small ranges."""

import itertools
import operator
from random import Random

import pytest
from xdsl.ir import Block
from xdsl.ir.affine import AffineDimExpr

from iree_lite.analysis.equal_sizes import CheckedFacts, Relation
from iree_lite.analysis.index import (
    Call,
    Index,
    Symbol,
    cancelled,
    delinearize,
    is_affine,
    linearize,
    maximum,
    minimum,
    to_affine,
)

PLAIN = {"floordiv": operator.floordiv, "mod": operator.mod, "mul": operator.mul, "min": min, "max": max}


def value(form, point):
    """Reads a form without the algebra's own simplifications."""

    def atom_value(atom):
        if isinstance(atom, Call):
            return PLAIN[atom.kind](*(value(argument, point) for argument in atom.arguments))
        return point[atom.key]

    return form.offset + sum(factor * atom_value(atom) for atom, factor in form.terms.items())


def symbol(random, key):
    step, first = random.choice([1, 1, 2, 4, 6]), random.randint(-3, 2)
    return Symbol(key, first * step, (first + random.randint(1, 4)) * step, step)


def expression(random, symbols, depth):
    """A form, and the function of a point that it should be."""
    if not depth:
        leaf, factor, offset = random.choice(symbols), random.randint(-4, 8), random.randint(-9, 9)
        return Index.of(leaf) * factor + offset, lambda point: point[leaf.key] * factor + offset
    (a, f), (b, g) = (expression(random, symbols, d) for d in (depth - 1, random.randrange(depth)))
    n = random.choice([1, 2, 3, 4, 6, 8, 12])
    return random.choice(
        [
            (a + b, lambda p: f(p) + g(p)),
            (a - b, lambda p: f(p) - g(p)),
            (a * b, lambda p: f(p) * g(p)),
            (a * n + b, lambda p: f(p) * n + g(p)),
            (a // n, lambda p: f(p) // n),
            (a % n, lambda p: f(p) % n),
            (a.ceildiv(n), lambda p: -(-f(p) // n)),
            (a // maximum(b, 1), lambda p: f(p) // max(g(p), 1)),
            (a % maximum(b, 1), lambda p: f(p) % max(g(p), 1)),
            (minimum(a, b), lambda p: min(f(p), g(p))),
            (maximum(a, b, n), lambda p: max(f(p), g(p), n)),
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_form_has_the_value_range_multiple_and_stride_that_it_claims(seed):
    random = Random(seed)
    for _ in range(100):
        x, y = symbols = [symbol(random, key) for key in range(2)]
        form, meaning = expression(random, symbols, random.randint(1, 3))
        stride, fixed = form.stride(x), form.substitute({y: Index(y.high)})
        for point in itertools.product(*(range(s.low, s.high + 1, s.multiple) for s in symbols)):
            want = meaning(point)
            assert value(form, point) == want
            assert form.low <= want <= form.high
            assert want % form.multiple == 0 if form.multiple else want == 0
            assert stride is None or want - meaning((x.low, point[1])) == stride * (point[0] - x.low)
            assert value(fixed, point) == meaning((point[0], y.high))


def test_what_is_proved_of_sizes_holds_at_every_point():
    random, proofs = Random(0), 0
    for _ in range(300):
        symbols = [symbol(random, key) for key in range(2)]
        (a, _), (b, _) = (expression(random, symbols, 1) for _ in range(2))
        step, shift = random.randint(2, 4), random.randint(-2, 2)
        halved = ((a + shift) // step + 1) // 2
        form = random.choice([a - minimum(a, b), a - a // step * step, a // step - halved * 2]) + shift
        simplified, holds = CheckedFacts(Block()).simplified(form), Relation(form).holds
        proofs += holds and form.low < 0
        for point in itertools.product(*(range(s.low, s.high + 1, s.multiple) for s in symbols)):
            assert value(simplified, point) == value(form, point)
            assert value(form, point) >= 0 or not holds
    assert proofs > 20


def test_only_whole_factors_cancel():
    b, s = (Index.of(Symbol(key, 0, 100)) for key in "bs")
    assert cancelled(b * s * 12 + b * 4, b * 4) == s * 3 + 1
    assert [cancelled(b * s * 6, b * 4), cancelled(b * s + 1, b), cancelled(b * s, b * b)] == [None] * 3


def test_an_affine_expression_has_the_value_of_its_form():
    random = Random(0)
    for _ in range(100):
        symbols = [symbol(random, key) for key in range(2)]
        (form, meaning), point, leaves = expression(random, symbols, 3), [s.high for s in symbols], []

        def leaf(atom, point=point, leaves=leaves):
            assert not is_affine(atom)
            leaves.append(value(Index(0, {atom: 1}), point))
            return AffineDimExpr(len(leaves) - 1)

        assert to_affine(form, leaf).eval(leaves, []) == meaning(point)


def test_ranges_simplify_forms():
    i, lane = Index.of(Symbol("i", 0, 24, 8)), Index.of(Symbol("lane", 0, 15))
    assert (i * 64 + lane) % 16 == lane
    assert minimum(8, 32 - i) == 8
    sizes = [Index(25), Index(16)]
    assert delinearize(linearize([i, lane], sizes), sizes) == [i, lane]
