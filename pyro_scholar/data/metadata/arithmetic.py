"""Arithmetic on one column, such as log(x + 1), as a list of steps that is saved as plain data."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Step = tuple[str, float]  # a name in `_OPERATIONS`, and its second operand if it takes one

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
}
FUNCTIONS = ("log", "log2", "log10", "log1p", "sqrt", "exp", "abs")
UNCHANGED = ("I", "as.numeric", "as.Date")
_OPERATIONS = {name: getattr(np, name) for name in (*_OPERATORS.values(), *FUNCTIONS)}


def apply(steps: Sequence[Step], numbers: Any) -> Any:
    """The result, which is NaN or infinite wherever a step is not defined."""
    with np.errstate(all="ignore"):
        for name, operand in steps:
            operands = () if name in FUNCTIONS else (operand,)
            numbers = _OPERATIONS[name](numbers, *operands).astype(float)
    return numbers


def read_steps(node: ast.expr, names: Mapping[str, str]) -> tuple[str | float, list[Step]]:
    """Where an expression starts, which is a column or a number, and the steps from there.

    `names` has the words that the tree's names stand for. Any other expression is a ValueError.
    """
    match node:
        case ast.Name(name):
            return names[name], []
        case ast.Constant(int(number) | float(number)):
            return float(number), []
        case ast.UnaryOp(ast.USub(), inner):
            return _then(read_steps(inner, names), ("multiply", -1))
        case ast.Call(ast.Name(name), [inner], []) if names[name] in UNCHANGED:
            return read_steps(inner, names)
        case ast.Call(ast.Name(name), [inner], []) if names[name] in FUNCTIONS:
            return _then(read_steps(inner, names), (names[name], 0))
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
            first, second = read_steps(left, names), read_steps(right, names)
            operation = _OPERATORS.get(type(operator))
            if operation and isinstance(second[0], float):
                return _then(first, (operation, second[0]))
            match first[0], operation:
                case float(number), "add" | "multiply":
                    return _then(second, (str(operation), number))
                case float(number), "subtract":
                    return _then(second, ("multiply", -1), ("add", number))
                case float(number), "divide":
                    return _then(second, ("power", -1), ("multiply", number))
    raise ValueError("not arithmetic on one column")


def _then(before: tuple[str | float, list[Step]], *steps: Step) -> tuple[str | float, list[Step]]:
    start, earlier = before
    if isinstance(start, str):
        return start, [*earlier, *steps]
    if not np.isfinite(number := apply(steps, start)):
        raise ValueError("not a number")
    return float(number), []
