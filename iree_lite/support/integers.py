"""Rounding whole numbers."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def power_of_two(at_least: int) -> int:
    """The smallest power of two that is at least so large."""
    return 1 << max(at_least - 1, 0).bit_length()


def even_step(size: int, most: int) -> int:
    """The smallest step that cuts a loop into no more tiles than the step `most` would.

    A loop of 100 needs two tiles of at most 64. The answer is 50, so that they are equal.
    """
    return ceil_div(size, ceil_div(size, max(most, 1)))


def dividing_step(size: int, most: int) -> int | None:
    """The largest step up to `most` that divides a loop, unless that is no more than half of `most`."""
    return next((step for step in range(most, most // 2, -1) if size % step == 0), None)
