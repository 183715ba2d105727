"""The transform dialect: the ops that --transform-interpreter runs, each with the settings that it honours.

The types, `named_sequence` and `yield` are xDSL's. Its other ops lack MLIR's present syntax.
"""

from typing import Self

from xdsl.dialects import transform as stock
from xdsl.ir import Dialect
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.transform_settings import (
    ANY,
    BOOLEAN,
    DICTIONARY,
    FLAG,
    INTEGER,
    INTEGERS,
    LIST,
    SIZES,
    STRING,
    STRINGS,
    SYMBOL,
    Setting,
    choice,
)
from iree_lite.dialects.transform_syntax import script_op, terminate
from iree_lite.dialects.upstream import func
from iree_lite.dialects.upstream.common import require, verify_fields, verify_types


class NamedSequenceOp(stock.NamedSequenceOp):
    """Without a body, it declares a sequence of a library."""

    def verify_(self) -> None:
        has_all = self.arg_attrs is None or len(self.arg_attrs) == len(self.function_type.inputs)
        require(has_all, "needs one attribute dictionary for each argument")
        if self.body.blocks:
            verify_fields(self)
            verify_types("the body's arguments", self.body.block.arg_types, self.function_type.inputs.data)

    def marks(self, number: int, name: str) -> bool:
        """Whether an argument has an attribute, such as `transform.readonly`."""
        return self.arg_attrs is not None and name in self.arg_attrs.data[number].data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        read = func.FuncOp.parse(
            parser
        )  # xDSL's own syntax drops the attributes of a declaration's arguments.
        body = read.detach_region(read.body)
        terminate(body)
        return cls.create(properties=read.properties, attributes=read.attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.sym_visibility.data} " if self.sym_visibility else " ")
        printer.print_symbol_name(self.sym_name.data)
        names = self.body.block.args if self.body.blocks else ()
        func.print_signature_part(printer, names, self.function_type.inputs.data, self.arg_attrs)
        if outputs := self.function_type.outputs.data:
            printer.print_string(" -> ")
            func.print_signature_part(printer, (), outputs, self.res_attrs)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        if self.body.blocks:
            printer.print_string(" ")
            printer.print_region(self.body, print_entry_block_args=False)


class YieldOp(stock.YieldOp):
    def verify_(self) -> None:
        parent = self.parent_op()
        require(parent and parent.dialect_name() == "transform", "must end a region of a transform op")
        super().verify_()


_ON_ONE = "% SETTINGS SIGNATURE"
_FAILURES = Setting(choice("propagate", "suppress", first=1), "failures($)", is_required=True)

_CONTROL = [
    script_op("sequence", "%? TYPES RESULTS SETTINGS BODY", None, 2, failure_propagation_mode=_FAILURES),
    script_op(
        "include",
        "$target failures ( $failure_propagation_mode ) ( %* ) SETTINGS SIGNATURE",
        None,
        target=Setting(SYMBOL, is_required=True),
        failure_propagation_mode=_FAILURES,
    ),
    script_op(
        "foreach",
        "%* SETTINGS TYPES RESULTS BODY",
        None,
        with_zip_shortest=Setting(FLAG, "with_zip_shortest"),
    ),
]

_QUERIES = [
    script_op(
        "structured.match",
        "KEYWORDS in % SETTINGS SIGNATURE",
        1,
        ops=Setting(STRINGS, "ops{$}"),
        interface=Setting(choice("LinalgOp", "TilingInterface", "LoopLikeInterface"), "interface{$}"),
        op_attrs=Setting(DICTIONARY, "attributes $"),
        filter_result_type=Setting(ANY, "filter_result_type = $"),
        filter_operand_types=Setting(LIST, "filter_operand_types = $"),
    ),
    script_op(
        "split_handle",
        _ON_ONE,
        None,
        pass_through_empty_handle=Setting(BOOLEAN, "pass_through_empty_handle = $"),
        fail_on_payload_too_small=Setting(BOOLEAN, "fail_on_payload_too_small = $"),
        overflow_result=Setting(INTEGER, "overflow_result = $"),
    ),
    script_op("merge_handles", "KEYWORDS %* SETTINGS TYPE", 1, deduplicate=Setting(FLAG, "deduplicate")),
    script_op(
        "get_parent_op",
        _ON_ONE,
        1,
        isolated_from_above=Setting(FLAG),
        allow_empty_results=Setting(FLAG),
        op_name=Setting(STRING),
        deduplicate=Setting(FLAG),
        nth_parent=Setting(INTEGER),
    ),
    script_op(
        "get_producer_of_operand",
        "% [ $operand_number ] SETTINGS SIGNATURE",
        1,
        operand_number=Setting(INTEGER, is_required=True),
    ),
    script_op(
        "get_consumers_of_result",
        "% [ $result_number ] SETTINGS SIGNATURE",
        1,
        result_number=Setting(INTEGER, is_required=True),
    ),
    script_op("cast", "% SETTINGS TYPES to RESULT", 1),
    script_op("param.constant", "$value SETTINGS RESULTS", 1, value=Setting(ANY, is_required=True)),
    script_op("annotate", "% $name =? %? SETTINGS TYPES", 0, name=Setting(STRING, is_required=True)),
    script_op(
        "print",
        "%? SETTINGS TYPES",
        0,
        name=Setting(STRING, "name = $"),
        assume_verified=Setting(FLAG, "assume_verified"),
        use_local_scope=Setting(FLAG, "use_local_scope"),
    ),
]

_STRUCTURED = [
    script_op(
        "structured.tile_using_for",
        _ON_ONE,
        None,
        5,
        static_sizes=Setting(SIZES, "tile_sizes $", is_required=True),
        static_interchange=Setting(SIZES, "interchange = $"),
    ),
    script_op(
        "structured.tile_using_forall",
        _ON_ONE,
        2,
        5,
        static_num_threads=Setting(SIZES, "num_threads $"),
        static_tile_sizes=Setting(SIZES, "tile_sizes $"),
        mapping=Setting(LIST, "(mapping = $)"),
    ),
    script_op(
        "structured.fuse",
        _ON_ONE,
        None,
        4,
        static_tile_sizes=Setting(SIZES, "tile_sizes $"),
        static_tile_interchange=Setting(SIZES, "interchange $"),
        use_forall=Setting(FLAG, "use_forall"),
    ),
    script_op("structured.fuse_into_containing_op", "% into % SETTINGS SIGNATURE", 2),
    script_op("structured.generalize", _ON_ONE, 1),
    script_op(
        "structured.interchange", _ON_ONE, 1, iterator_interchange=Setting(SIZES, "iterator_interchange = $")
    ),
    script_op(
        "structured.pad",
        _ON_ONE,
        3,
        static_pad_to_multiple_of=Setting(SIZES, "pad_to_multiple_of $"),
        padding_values=Setting(LIST),
        padding_dimensions=Setting(INTEGERS),
        nofold_flags=Setting(INTEGERS),
        copy_back_op=Setting(STRING),
    ),
    script_op(
        "structured.split_reduction",
        _ON_ONE,
        4,
        split_factor=Setting(INTEGER),
        insert_split_dimension=Setting(INTEGER),
        inner_parallel=Setting(FLAG),
    ),
    script_op(
        "structured.vectorize",
        "% SETTINGS TYPES",
        0,
        static_vector_sizes=Setting(SIZES, "vector_sizes $"),
        vectorize_nd_extract=Setting(FLAG, "vectorize_nd_extract"),
        assume_dynamic_dims_match_vec_sizes=Setting(FLAG, "assume_dynamic_dims_match_vec_sizes"),
    ),
    script_op(
        "structured.vectorize_children_and_apply_patterns",
        _ON_ONE,
        1,
        vectorize_padding=Setting(FLAG),
        vectorize_nd_extract=Setting(FLAG),
        disable_multi_reduction_to_contract_patterns=Setting(FLAG),
        disable_transfer_permutation_map_lowering_patterns=Setting(FLAG),
    ),
]

_OTHERS = [
    script_op(
        "loop.peel",
        _ON_ONE,
        2,
        peel_front=Setting(BOOLEAN, "peel_front = $"),
        fail_if_already_divisible=Setting(BOOLEAN, "fail_if_already_divisible = $"),
    ),
    script_op("loop.unroll", "% SETTINGS TYPES", 0, factor=Setting(INTEGER, "factor = $", is_required=True)),
    script_op("apply_patterns", "to % PATTERNS SETTINGS TYPES", 0, apply_cse=Setting(FLAG, "apply_cse")),
    script_op("apply_patterns.canonicalization", "", 0),
    script_op("apply_cse", "to % SETTINGS TYPES", 0),
    script_op(
        "apply_registered_pass",
        "$pass_name KEYWORDS to % SETTINGS SIGNATURE",
        1,
        pass_name=Setting(STRING, is_required=True),
        options=Setting(DICTIONARY, "with options = $"),
    ),
    script_op(
        "bufferization.one_shot_bufferize",
        "KEYWORDS % SETTINGS SIGNATURE",
        1,
        function_boundary_type_conversion=Setting(choice("IdentityLayoutMap", first=1), "layout{$}"),
        allow_return_allocs_from_loops=Setting(BOOLEAN),
        allow_unknown_ops=Setting(BOOLEAN),
        bufferize_function_boundaries=Setting(BOOLEAN),
    ),
]

Transform = Dialect(
    "transform",
    [NamedSequenceOp, YieldOp, *_CONTROL, *_QUERIES, *_STRUCTURED, *_OTHERS],
    [stock.AnyOpType, stock.OperationType, stock.AnyParamType, stock.ParamType],
)
