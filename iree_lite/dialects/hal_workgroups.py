"""The hal ops by which a dispatch learns which of its workgroups is running."""

from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.irdl import IRDLOperation, opt_prop_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import require


class WorkgroupOp(IRDLOperation):
    dimension = prop_def(IntegerAttr[IndexType])
    upper_bound = opt_prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "`[` $dimension `]` (`upper_bound` $upper_bound^)? attr-dict `:` type($result)"

    @property
    def axis(self) -> int:
        """0, 1 or 2, for x, y or z."""
        return self.dimension.value.data

    def verify_(self) -> None:
        require(0 <= self.axis < 3, "the dimension must be 0, 1 or 2")


@op_definition
class WorkgroupIdOp(WorkgroupOp):
    name = "hal.interface.workgroup.id"


@op_definition
class WorkgroupCountOp(WorkgroupOp):
    name = "hal.interface.workgroup.count"


@op_definition
class WorkgroupSizeOp(WorkgroupOp):
    """The threads in a workgroup. On a CPU there is one."""

    name = "hal.interface.workgroup.size"


OPS = (WorkgroupIdOp, WorkgroupCountOp, WorkgroupSizeOp)
