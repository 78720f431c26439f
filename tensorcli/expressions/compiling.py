"""From an expression's tree to the steps that compute it."""

from collections.abc import Mapping

from tensorcli.arrays import BOOL, FLOAT64, INT64, UINT8
from tensorcli.engine.formula import Builder
from tensorcli.engine.numbers import as_numbers
from tensorcli.engine.program import Deferred
from tensorcli.engine.strided import Strided
from tensorcli.expressions.arithmetic import Arithmetic
from tensorcli.expressions.parsing import Node, Number, Operation, Reference
from tensorcli.expressions.values import Value

# The type of an expression's result, by its kind. Floats keep the type that they were computed in.
RESULT_TYPES = {"b": BOOL, "i": INT64, "f": FLOAT64}


def compiled(node: Node, names: Mapping[str, Value], arithmetic: Arithmetic) -> Value:
    """`names` has a value for the key of each reference."""
    # A chain of comparisons uses each of its middle terms twice.
    known: dict[int, Value] = {}

    def value_of(node: Node) -> Value:
        if isinstance(node, Number):
            return Value.of_number(node.value)
        if isinstance(node, Reference):
            return names[node.key]
        if id(node) not in known:
            arguments = branches_of(node) if node.name == "where" else [value_of(each) for each in node.arguments]
            known[id(node)] = _applied(node, arguments, arithmetic)
        return known[id(node)]

    def branches_of(where: Operation) -> list[Value]:
        """What a branch does in the cells that do not take it is no error."""
        condition = value_of(where.arguments[0])
        truth = arithmetic.truth(condition)
        values = [condition]
        for branch, is_passed_over in zip(
            where.arguments[1:], (arithmetic.builder.negation(truth), truth), strict=True
        ):
            with arithmetic.unused_where(arithmetic.is_missing([condition])), arithmetic.unused_where(is_passed_over):
                values.append(value_of(branch))
        return values

    value = value_of(node)
    arithmetic.place = node.place
    return value


def _applied(node: Operation, arguments: list[Value], arithmetic: Arithmetic) -> Value:
    """An operation on numbers alone is run at once, by the same engine, and gives a number."""
    is_constant = all(argument.term is None for argument in arguments)
    if is_constant:
        arithmetic = Arithmetic(Builder())
    arithmetic.place = node.place
    value = arithmetic.operations[node.name](*arguments)
    if not is_constant or value.term is None:
        return value

    dtype = RESULT_TYPES[value.kind]
    formula = arithmetic.builder.finish(arithmetic.term(value, dtype))
    result = Strided.empty((), dtype)
    # A call takes its shape from its operands, so it needs one.
    Deferred(formula, (Strided.empty((), UINT8),)).writing(result).run(threads=1)
    [number] = as_numbers(result)
    return Value.of_number(bool(number) if dtype == BOOL else number)
