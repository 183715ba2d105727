"""The ub dialect's poison value."""

from xdsl.dialects.ub import PoisonAttr, PoisonOp
from xdsl.ir import Dialect

UB = Dialect("ub", [PoisonOp], [PoisonAttr])
