"""Applies `--expr`, `--where`, `--weights` and `--group-by` to a job's data. The results compute as they are read."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import TYPE_CHECKING

from tensorcli import options
from tensorcli.arrays import FLOAT64, DType, float_holding
from tensorcli.engine.formula import Builder, Formula, Term
from tensorcli.expressions.arithmetic import Arithmetic
from tensorcli.expressions.compiling import RESULT_TYPES, compiled
from tensorcli.expressions.parsing import Node, Reference, references
from tensorcli.expressions.values import Value
from tensorcli.formats import read
from tensorcli.formats.read.computed import Computed
from tensorcli.formats.read.missing import marking_missing, type_with_missing
from tensorcli.formats.source import Source
from tensorcli.inputs.broadcasting import MismatchError, lined_up, within
from tensorcli.inputs.date_keys import DateKey
from tensorcli.inputs.derivation import Derivation
from tensorcli.inputs.scope import INPUT, Scope
from tensorcli.inputs.subset import Subset
from tensorcli.run.cpus import thread_count

if TYPE_CHECKING:
    from tensorcli.inputs.groups import Groups
    from tensorcli.inputs.looking_up import Lookup


class UngroupedError(MismatchError):
    """The labels span axes that this array lacks, and that another in its file has."""


def derived_and_cut(
    derivation: Derivation, scope: Scope, subset: Subset | None, others: Sequence[tuple[Source, bool]] = ()
) -> list[Source]:
    """The data that the command is to see, the `others` as in `Subset.applied`, and then any weights and labels."""
    sources = _derived_and_cut(derivation, scope, subset, others)
    if derivation.groups is not None and not derivation.looks_up:
        sources[-1] = _counted(sources[-1], scope)
    return sources


def _derived_and_cut(
    derivation: Derivation, scope: Scope, subset: Subset | None, others: Sequence[tuple[Source, bool]]
) -> list[Source]:
    try:
        data, *derived = _derived(derivation, scope)
    except MismatchError as mismatch:
        if subset is None:
            raise
        # An array may fit only the part of the data that is selected, as the result of an earlier command does.
        part, *other_parts = subset.applied(scope.whole_data, others)
        scope.narrow(part, partial(_part_of, scope, subset))
        try:
            data, *derived = _derived(derivation, scope)
        except MismatchError:
            raise mismatch from None
        return [data, *other_parts, *derived]
    others = [*others, *((source, True) for source in derived)]
    return subset.applied(data, others) if subset else [data, *(source for source, _ in others)]


def left_out_too(source: Source, pattern: Source) -> Source:
    """`source` with the cells missing that are NaN in `pattern`, which has its shape."""
    builder = Builder()
    values = builder.operand(0, source.dtype)
    is_left_out = builder.is_nan(builder.cast(builder.operand(1, pattern.dtype), float_holding(pattern.value_type)))
    dtype = source.dtype if source.dtype.kind == "f" else FLOAT64
    marked = marking_missing(
        builder, values, dtype, conditions=[is_left_out], label=source.label, fix="Leave out --where"
    )
    result = Computed(builder.finish(marked), [source, pattern])
    result.marks_missing = True
    return result


def _part_of(scope: Scope, subset: Subset, source: Source) -> Source:
    """It is cut with the data if it fits all of that, and otherwise by its own coordinates."""
    try:
        fitting = within(scope.whole_data, source, scope.checks_coordinates)
    except MismatchError:
        return Subset(subset.criteria, (), is_lenient=True).applied(source)[0]
    return subset.applied(scope.whole_data, [(fitting, True)])[1]


def _derived(derivation: Derivation, scope: Scope) -> list[Source]:
    """The data, and then any weights and any labels. They all have one rank."""
    if scope.data.forward_only and derivation.reads_input_twice:
        # They may be sliced apart, and would then all go through the one stream.
        scope.spool()
    groups = derivation.groups
    lookup = _start_looking_up(groups, scope) if groups is not None and derivation.looks_up else None
    data: Source = scope.data
    if derivation.expr is not None or derivation.where is not None:
        data = _Evaluation(scope).source(derivation.expr, derivation.where)
    sources = [data]
    if derivation.weights is not None:
        sources.append(_weights(derivation.weights, data, scope))
    if lookup is not None:
        lookup.check_used()
    elif isinstance(groups, Node):
        sources.append(_labels(groups, data, scope))
    return sources


def _weights(given: Node | frozenset[str], data: Source, scope: Scope) -> Source:
    if isinstance(given, frozenset):
        from tensorcli.inputs.measuring import cell_weights

        return cell_weights(data, given)
    weights = _Evaluation(scope).source(given, None, is_data=False)
    try:
        return within(data, weights, scope.checks_coordinates)
    except MismatchError as error:
        raise MismatchError(given.place.message(f"{error}{_along_an_axis(data, weights, given)}")) from None


def _labels(given: Node, data: Source, scope: Scope) -> Source:
    from tensorcli.inputs.label_groups import laid_over

    # An array that is just named needs no program, so the plan can read it where it lies.
    labels = scope.resolve(given, is_data=False) if isinstance(given, Reference) else None
    if not isinstance(labels, Source):
        labels = _Evaluation(scope).source(given, None, is_data=False)
        labels.label = given.place.text
    elif any(each.leaf == labels.metadata.leaf and each.time_base for each in data.metadata.coordinates):
        name = labels.metadata.leaf
        given.place.refuse(f"{name} holds dates; give a part of them, as in {name}.month, or --resample {name}=day")
    try:
        return laid_over(data, labels, scope.checks_coordinates)
    except MismatchError as error:
        message = given.place.message(f"{error}{_along_an_axis(data, labels, given)}")
        dims = {name for name, length in zip(labels.dims, labels.shape, strict=True) if length != 1}
        is_for_others = None not in dims and not dims.issubset(data.dims) and scope.has_other_array_along(dims)
        raise (UngroupedError if is_for_others else MismatchError)(message) from None


def _counted(labels: Source, scope: Scope) -> Groups:
    from tensorcli.inputs.label_groups import label_groups

    return label_groups(labels, thread_count(scope.threads), options.memory(scope.memory))


def _start_looking_up(given: Node | DateKey, scope: Scope) -> Lookup:
    from tensorcli.inputs.date_groups import date_groups
    from tensorcli.inputs.looking_up import Lookup

    data = scope.data
    if isinstance(given, DateKey):
        lookup = Lookup(data, date_groups(data, given), given)
    else:
        lookup = Lookup(data, _counted(_labels(given, data, scope), scope), None)
    scope.look_up_with(lookup)
    return lookup


def _along_an_axis(data: Source, line: Source, given: Node) -> str:
    """A hint for an array as `numpy.average` takes its weights: a line as long as an axis that is not the last."""
    if line.dims != (None,) or line.shape[0] not in data.shape[:-1]:
        return ""
    axis = data.shape.index(line.shape[0])
    index = ", ".join([":", *["None"] * (len(data.shape) - axis - 1)])
    return f". To lay them along axis {axis}, give --let w=FILE {given.place.option} 'w[{index}]'"


class _Evaluation:
    """Makes one computed source."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._builder = Builder()
        self._arithmetic = Arithmetic(self._builder)
        # Lined up, with the one that leads first.
        self._operands: list[Source] = []
        # By the keys of the references.
        self._values: dict[str, Value] = {}

    def source(self, expr: Node | None, where: Node | None, is_data: bool = True) -> Source:
        """`expr`, or else the input, with the cells missing in which `where` does not hold."""
        named = self._resolve(expr, is_data)
        is_one_array = expr is None or (isinstance(expr, Reference) and bool(named))
        self._line_up(named)
        excluded = None if where is None else self._excluded(where)
        lead = self._operands[0]

        if is_one_array:
            values = self._builder.operand(0, lead.dtype)
            value_type = lead.value_type
            may_be_missing = lead.marks_missing
            metadata = lead.metadata
        else:
            from tensorcli.formats.conventions.derived import after_expression

            assert expr is not None
            with self._arithmetic.unused_where(excluded):
                value = compiled(expr, self._values, self._arithmetic)
                values = self._result_term(value)
            value_type = self._builder.type_of(values) if value.kind == "f" else value.narrowest_type
            may_be_missing = value.may_be_missing
            uses_input = any(reference.name == INPUT for reference in references(expr))
            metadata = lead.metadata._replace(
                name=lead.metadata.name if uses_input else None,
                attributes=after_expression(lead.metadata.attributes, expr.place.text),
                has_default_fill=False,
            )

        if excluded is not None:
            dtype = type_with_missing(self._builder.type_of(values), self._scope.decoding)
            fix = "Make it a float with --expr 'x * 1.0'"
            narrow = values if dtype.kind != "f" else self._narrowest(values, value_type)
            values = marking_missing(self._builder, narrow, dtype, conditions=[excluded], label=lead.label, fix=fix)
        source = Computed(self._builder.finish(values), self._operands)
        source.value_type = value_type
        source.marks_missing = may_be_missing or excluded is not None
        source.metadata = metadata
        return source

    def _resolve(self, node: Node | None, is_data: bool) -> list[tuple[Reference, Source]]:
        """The arrays that the tree names and that have no value yet. Numbers get theirs."""
        named: dict[str, tuple[Reference, Source]] = {}
        for reference in () if node is None else references(node):
            found = self._scope.resolve(reference, is_data)
            if not isinstance(found, Source):
                self._values[reference.key] = Value.of_number(found)
            elif reference.key not in self._values:
                named.setdefault(reference.key, (reference, found))
        return list(named.values())

    def _line_up(self, named: list[tuple[Reference, Source]]) -> None:
        """The input leads if it is named, and otherwise the largest array. With no array, the shape is the input's."""
        if not named:
            self._add_operand(INPUT, self._scope.data)
            return
        named.sort(key=lambda pair: (pair[0].key != INPUT, -prod(pair[1].shape)))
        # Two parts of one array, as in x[1:] - x[:-1], are meant to lie in different places.
        checks = [self._scope.checks_coordinates and reference.name != named[0][0].name for reference, _ in named]
        try:
            views = lined_up([source for _, source in named], checks)
        except MismatchError as error:
            raise MismatchError(named[error.position][0].place.message(str(error))) from None
        for (reference, _), view in zip(named, views, strict=True):
            self._add_operand(reference.key, view)

    def _add_operand(self, key: str, source: Source) -> None:
        if self._operands and source.forward_only and not _can_follow(source, self._operands[0]):
            source = read.spooled(source)
        term = self._builder.operand(len(self._operands), source.dtype)
        self._operands.append(source)
        self._values[key] = Value.of_array(term, source.value_type, source.marks_missing)

    def _excluded(self, where: Node) -> Term:
        """Whether the condition is false or missing."""
        grid = Computed(_first_operand(self._operands[0]), self._operands)
        for reference, source in self._resolve(where, is_data=False):
            try:
                self._add_operand(reference.key, within(grid, source, self._scope.checks_coordinates))
            except MismatchError as error:
                raise MismatchError(reference.place.message(str(error))) from None
        condition = compiled(where, self._values, self._arithmetic)
        is_false = self._builder.negation(self._arithmetic.truth(condition))
        is_missing = self._arithmetic.is_missing([condition])
        return is_false if is_missing is None else self._builder.apply("or", is_false, is_missing)

    def _result_term(self, value: Value) -> Term:
        if value.kind == "f" and value.term is not None:
            return self._builder.cast(value.term, float_holding(self._builder.type_of(value.term)))
        return self._arithmetic.term(value, FLOAT64 if value.may_be_missing else RESULT_TYPES[value.kind])

    def _narrowest(self, values: Term, value_type: DType) -> Term:
        """Narrow integers in the float type that is exact for them, which is quicker to mark and to reduce."""
        if value_type.kind == "f" or value_type.itemsize == 8:
            return values
        return self._builder.cast(values, float_holding(value_type))


def _first_operand(source: Source) -> Formula:
    builder = Builder()
    return builder.finish(builder.operand(0, source.dtype))


def _can_follow(stream: Source, lead: Source) -> bool:
    """Whether blocks that suit the leading array go through the stream once and in order."""
    return stream.shape == lead.shape and stream.order == lead.order and not stream.is_pipe
