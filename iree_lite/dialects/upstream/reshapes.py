"""The rules that collapse_shape and expand_shape follow, on tensors and on memrefs."""

from collections.abc import Sequence
from math import prod
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr
from xdsl.ir import Attribute

from iree_lite.dialects.upstream.common import integers, require, shape_of, verify_same_element
from iree_lite.dialects.upstream.slices import Index, static_shape


def groups_of(reassociation: ArrayAttr[Any]) -> list[list[int]]:
    """For each collapsed dimension, the expanded dimensions that it stands for."""
    return [integers(group) for group in reassociation]


def verify_reshape(groups: list[list[int]], collapsed: Attribute, expanded: Attribute) -> None:
    verify_same_element(collapsed, expanded)
    shape = shape_of(expanded)
    if groups:
        in_order = [dimension for group in groups for dimension in group] == list(range(len(shape)))
        require(in_order and all(groups), "{} does not group the dimensions of {} in order", groups, expanded)
    else:
        require(set(shape) <= {1}, "only dimensions of size 1 collapse to rank 0, not those of {}", expanded)
    parts = ([shape[dimension] for dimension in group] for group in groups)
    expected = tuple(DYNAMIC_INDEX if DYNAMIC_INDEX in part else prod(part) for part in parts)
    require(shape_of(collapsed) == expected, "{} collapses to {}, not to {}", expanded, expected, collapsed)


def verify_output_shape(sizes: Sequence[Index], expanded: Attribute) -> None:
    shape, stated = shape_of(expanded), static_shape(sizes)
    matches = len(shape) == len(stated) and all(a in (b, DYNAMIC_INDEX) for a, b in zip(shape, stated))
    require(matches, "output_shape {} does not match {}", stated, expanded)
