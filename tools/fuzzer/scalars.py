"""The insides of regions: conversions, arithmetic and index expressions that are always defined."""

from collections.abc import Sequence
from dataclasses import replace

from fuzzer.elements import BITS, EXACT
from fuzzer.writer import SMALL, Value, Writer, listed

_INTEGER_OPS = ("addi", "addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui")
_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi")
_EXTREMES = ("maximumf", "minimumf", "maxnumf", "minnumf")


def _cast(w: Writer, op: str, x: Value, element: str) -> Value:
    return w.define(replace(x, element=element), f"arith.{op} {x.name} : {x.element} to {element}")


def binary(w: Writer, op: str, x: Value, y: Value) -> Value:
    bounds = {"addf": x.bound + y.bound, "subf": x.bound + y.bound, "mulf": x.bound * y.bound}
    result = replace(x, bound=bounds.get(op, max(x.bound, y.bound)))
    return w.define(result, f"arith.{op} {x.name}, {y.name} : {x.element}")


def converted(w: Writer, x: Value, element: str, most: float = 2**24) -> Value:
    """A scalar in another type. A float that might pass `most`, or be rounded, keeps only its low bits."""
    if x.element in EXACT and element in EXACT and x.bound <= min(EXACT[element], most):
        if x.element != element:
            x = x if x.element == "f32" else _cast(w, "truncf" if x.element == "f64" else "extf", x, "f32")
            x = x if element == "f32" else _cast(w, "extf" if element == "f64" else "truncf", x, element)
        return x
    if x.element in EXACT:
        x = _cast(w, "fptosi", x, "i32")
    if element in EXACT:
        low = binary(w, "andi", converted(w, x, "i32"), Value(w.constant(SMALL, "i32"), "i32"))
        return replace(_cast(w, w.one("sitofp", "uitofp"), low, element), bound=SMALL)
    x = replace(x, bound=SMALL)
    if x.element == element:
        return x
    if "index" in (x.element, element):
        return _cast(w, w.one("index_cast", "index_castui"), x, element)
    return _cast(w, "trunci" if BITS[element] < BITS[x.element] else w.one("extsi", "extui"), x, element)


def compared(w: Writer, x: Value, y: Value) -> str:
    if x.element in EXACT:
        return w.op(f"arith.cmpf {w.one('olt', 'oge', 'une', 'ugt')}, {x.name}, {y.name} : {x.element}")
    return w.op(
        f"arith.cmpi {w.one('slt', 'sge', 'ne', 'eq', 'ugt', 'ule')}, {x.name}, {y.name} : {x.element}"
    )


def selected(w: Writer, condition: str, x: Value, y: Value) -> Value:
    result = replace(x, bound=max(x.bound, y.bound))
    if not w.chance(0.1):
        return w.define(result, f"arith.select {condition}, {x.name}, {y.name} : {x.element}")
    result = w.define(result, f"scf.if {condition} -> {x.element} {{")
    for side, end in ((x, "} else {"), (y, "}")):
        with w.region(end):
            w.line(f"scf.yield {side.name} : {x.element}")
    return result


def operator(w: Writer, x: Value, y: Value, terms: int = 1) -> str:
    """An op that stays exact when it folds so many values like `y` into `x`."""
    if x.element not in EXACT:
        return w.one(*_INTEGER_OPS)
    sums = ("addf", "addf", "addf", "addf", "subf") * (x.bound + terms * y.bound <= EXACT[x.element])
    products = ("mulf", "mulf") * (terms == 1 and x.bound * y.bound <= EXACT[x.element])
    return w.one(*_EXTREMES, *sums, *products)


def mixed(w: Writer, values: Sequence[Value], element: str) -> Value:
    """Some function of all the values."""
    total, *others = [converted(w, x, element) for x in values] or [Value(w.scalar(element), element)]
    for x in [*others, *[Value(w.scalar(element), element) for _ in range(w.chance(0.4))]]:
        if w.chance(0.12):
            total = selected(w, compared(w, total, x), x, total)
        elif BITS.get(element, 0) > 1 and w.chance(0.15):
            odd = binary(w, "ori", x, Value(w.constant(1, element), element))
            mask = SMALL if BITS[element] > SMALL else 3 if BITS[element] > 3 else 1  # Below the width.
            divisor = binary(w, "andi", odd, Value(w.constant(mask, element), element))
            total = binary(w, w.one(*_DIVISIONS, "shli", "shrsi", "shrui"), total, divisor)
        else:
            total = binary(w, operator(w, total, x), total, x)
    return total


def walk(w: Writer, domain: Sequence[int]) -> tuple[str, int]:
    """An affine expression of the loops `d0, d1, ...`, and a size that it stays below."""
    i, j = (w.between(0, len(domain) - 1) for _ in range(2))
    m, n, k = max(domain[i] - 1, 0), max(domain[j] - 1, 0), w.between(2, 5)
    text, last = w.one(
        (f"d{i}", m),
        (f"{m} - d{i}", m),
        (f"d{i} + {k}", m + k),
        (f"d{i} * 2", m * 2),
        (f"d{i} * {k} + 1", m * k + 1),
        (f"{2 * m} - d{i} * 2", m * 2),
        (f"d{i} + d{j}", m + n),
        (f"d{i} * 2 + d{j}", 2 * m + n),
        (f"d{i} - d{j} + {n}", m + n),
        (f"d{i} floordiv {k}", m // k),
        (f"d{i} ceildiv {k}", -(-m // k)),
        (f"d{i} mod {k}", k - 1),
        (f"(d{i} + d{j}) floordiv {k}", (m + n) // k),
        (f"({k - 1})", k - 1),
    )
    return text, last + 1


def _position(
    w: Writer, size: int, indices: Sequence[str], domain: Sequence[int], data: Sequence[Value]
) -> str:
    """An index below `size`: an affine function of the loops, or of something that was loaded."""
    last = w.constant(size - 1)
    if data and w.chance(0.25):
        at, reach = converted(w, w.one(*data), "index").name, size + 1
    elif not domain or w.chance(0.15):
        return w.index(w.offset(size - 1))
    else:
        plain = w.between(0, len(domain) - 1)
        at, reach = indices[plain], domain[plain]
        if w.chance(0.5):
            text, reach = walk(w, domain)
            dims = listed(f"d{n}" for n in range(len(domain)))
            at = w.op(f"affine.apply affine_map<({dims}) -> ({text})>({listed(indices)})")
    if reach > size and w.chance(0.5):
        at = w.op(f"arith.remui {at}, {w.constant(size)} : index")
    elif reach > size:
        at = w.op(f"arith.minsi {w.op(f'arith.maxsi {at}, {w.constant(0)} : index')}, {last} : index")
    return w.op(f"arith.subi {last}, {at} : index") if w.chance(0.3) else at


def looked_up(w: Writer, indices: Sequence[str], domain: Sequence[int], data: Sequence[Value]) -> Value:
    """A tensor.extract."""
    table = w.chance(0.7) and w.pick(lambda x: 0 not in x.shape)
    table = table or w.argument([size or 1 for size in w.shape(w.between(0, 3))], w.one(*w.number_types()))
    position = listed([_position(w, size, indices, domain, data) for size in table.shape])
    element = Value("", table.element, bound=table.bound)
    return w.define(element, f"tensor.extract {table.name}[{position}] : {table.type}")
