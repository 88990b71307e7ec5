"""Numeric expressions in a formula, such as ``log(price)`` and ``I(price**2)``.

Only functions of one row's own values are allowed, so a saved fit can code new data from the
expression's text alone, and a formula can call nothing else.
"""

import ast
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from formulae import expr
from formulae.terms.call_resolver import CallResolver

_FUNCTIONS: dict[str, Any] = {
    name: getattr(np, name)
    for name in ("abs", "exp", "log", "log1p", "log2", "log10", "maximum", "minimum", "sqrt")
}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def column_name(node: Any) -> str | None:
    """Return the column that a syntax node names, or None if it is something else."""
    if isinstance(node, expr.Variable) and node.level is None:
        return node.name.lexeme
    if isinstance(node, expr.QuotedName):
        return node.expression.lexeme[1:-1]
    return None


def inspect_call(call: Any) -> tuple[str, tuple[str, ...]]:
    """Check a call's syntax tree, and return its text and the columns that it reads."""
    columns: dict[str, None] = {}

    def write(node: Any) -> str:
        if (name := column_name(node)) is not None:
            columns[name] = None
            return f"`{name}`"
        if isinstance(node, expr.Literal) and isinstance(node.value, int | float):
            return np.format_float_positional(node.value, trim="-")
        if isinstance(node, expr.Grouping):
            return f"({write(node.expression)})"
        if isinstance(node, expr.Unary):
            return node.operator.lexeme + write(node.right)
        if isinstance(node, expr.Binary) and node.operator.kind in CallResolver.BINARY_OPERATORS:
            return f"{write(node.left)} {node.operator.lexeme} {write(node.right)}"
        if isinstance(node, expr.Call):
            return f"{_function_name(node)}({', '.join(map(write, node.args))})"
        raise ValueError(
            "An expression in a formula may hold only columns, numbers, arithmetic and "
            "comparisons. Compute anything else as a column of the table."
        )

    text = write(call)
    if not columns:
        raise ValueError(f"The term {text} reads no column. Remove it from the formula.")
    return text, tuple(columns)


def _function_name(call: Any) -> str:
    name = column_name(call.callee) or ""
    if name != "I" and name.removeprefix("np.") not in _FUNCTIONS:
        raise ValueError(
            f"{name}() is not available in a formula. Use C(), mo(), I() or one of "
            f"{', '.join(_FUNCTIONS)}, or compute the column beforehand. Numeric columns are "
            "scaled for you."
        )
    if len(call.args) != (2 if name.endswith(("maximum", "minimum")) else 1):
        raise ValueError(f"{name}() has the wrong number of arguments in the formula.")
    return name


def _compute(node: Any, numbers: Mapping[str, np.ndarray]) -> Any:
    if isinstance(node, ast.Constant):
        return numbers[node.value] if isinstance(node.value, str) else np.float64(str(node.value))
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func).removeprefix("np.")
        return _FUNCTIONS.get(name, np.asarray)(*(_compute(arg, numbers) for arg in node.args))
    if isinstance(node, ast.Compare):
        sides = [_compute(side, numbers) for side in (node.left, *node.comparators)]
        tests = (_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(node.ops))
        return math.prod(tests, start=1.0)
    sides = [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right]
    return _OPERATORS[type(node.op)](*(_compute(side, numbers) for side in sides))


def evaluate(expression: str, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    """Compute an expression that `inspect_call` returned, on the given columns."""
    # Python reads it, since formulae would take -x**2 for (-x)**2. Columns become string literals.
    tree = ast.parse(re.sub("`([^`]*)`", lambda match: repr(match[1]), expression), mode="eval")
    with np.errstate(all="ignore"):
        result = _compute(tree.body, numbers)
    if not np.isfinite(result).all():
        row = (~np.isfinite(result)).argmax()
        where = ", ".join(f"{name} is {values[row]:g}" for name, values in numbers.items())
        raise ValueError(
            f"{expression.replace('`', '')} is not finite where {where}. Correct the values or "
            "change the expression."
        )
    return result
