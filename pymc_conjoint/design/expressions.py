"""Numeric expressions in a formula, such as ``log(price)`` and ``I(price**2)``.

Only functions of one row's own values are allowed, so a saved fit can code new data from the
expression's text alone, and a formula can call nothing else.
"""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from formulae import expr
from formulae.parser import Parser
from formulae.scanner import Scanner
from formulae.terms.call_resolver import CallResolver

_FUNCTIONS: dict[str, Any] = {
    name: getattr(np, name)
    for name in ("abs", "exp", "log", "log1p", "log2", "log10", "maximum", "minimum", "sqrt")
}
_SCOPE = SimpleNamespace(
    namespace={**_FUNCTIONS, "np": SimpleNamespace(**_FUNCTIONS), "I": np.asarray}
)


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
            f"{name}() is not available in a formula. Use C(), I() or one of "
            f"{', '.join(_FUNCTIONS)}, or compute the column beforehand. Numeric columns are "
            "scaled for you."
        )
    if len(call.args) != (2 if name.endswith(("maximum", "minimum")) else 1):
        raise ValueError(f"{name}() has the wrong number of arguments in the formula.")
    return name


def evaluate(expression: str, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    """Compute an expression that `inspect_call` returned, on the given columns."""
    call = CallResolver(Parser(Scanner(expression).scan(add_intercept=False)).parse()).resolve()
    with np.errstate(all="ignore"):
        result = np.asarray(call.eval(numbers, _SCOPE), dtype=float)
    if not np.isfinite(result).all():
        row = (~np.isfinite(result)).argmax()
        where = ", ".join(f"{name} is {values[row]:g}" for name, values in numbers.items())
        raise ValueError(
            f"{expression.replace('`', '')} is not finite where {where}. Correct the values or "
            "change the expression."
        )
    return result
