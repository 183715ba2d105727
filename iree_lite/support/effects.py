"""What an op's class says about its effects. xDSL would search the traits again for each op."""

from functools import cache

from xdsl.ir import Operation
from xdsl.traits import MemoryEffect, NoMemoryEffect


@cache
def never_has_effects(cls: type[Operation]) -> bool:
    traits = cls.get_traits_of_type(MemoryEffect)
    return bool(traits) and all(isinstance(trait, NoMemoryEffect) for trait in traits)
