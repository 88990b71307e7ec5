"""Reading a formula into terms and groups of random slopes."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner
from formulae.token import Token

from pymc_conjoint.design.expressions import column_name, inspect_call

# No formula can spell this name, so it cannot clash with a label in (a | label | id).
_INDEPENDENT = "||"


@dataclass(frozen=True)
class Factor:
    """One component of a term: a column, ``C(column)``, ``mo(column)`` or a numeric expression.

    The indicator of the none option reads no column.
    """

    name: str
    columns: tuple[str, ...]
    categorical: bool = False
    expression: str | None = None
    monotonic: bool = False


type Term = tuple[Factor, ...]


@dataclass
class Formula:
    """What a formula says, before it meets any data.

    Attributes
    ----------
    response : str
        The column on the left of ``~``.
    terms : list of Term
        Every term, fixed or random, in order of appearance. The intercept is the empty term.
    implied : set of frozenset
        The terms that only a ``*`` or ``**`` produced.
    random : dict
        For each random term, the label of its correlated block, or None if independent.
    respondent : str or None
        The column after the bar.
    """

    response: str
    terms: list[Term] = field(default_factory=list)
    implied: set[frozenset[Factor]] = field(default_factory=set)
    random: dict[frozenset[Factor], str | None] = field(default_factory=dict)
    respondent: str | None = None


def parse_formula(text: str, is_none: Callable[[str], bool] = lambda name: False) -> Formula:
    """Parse a model formula; ``is_none`` tells which names stand for the none option."""
    tree = _syntax_tree(text)
    if _operator(tree) != "TILDE" or (response := column_name(tree.left)) is None:
        raise ValueError(
            f"Write the formula as 'response_column ~ terms'; got {text!r}. Compute a transformed "
            "response as a column first."
        )
    formula = Formula(response)
    terms = _Expander(formula, is_none).expand(tree.right)
    intercept: list[Term] = (
        [()] if _has_intercept(tree.right) or frozenset() in formula.random else []
    )
    formula.terms = _distinct([*intercept, *terms])
    written = {frozenset(term) for term, implied in terms.items() if not implied}
    formula.implied = {frozenset(term) for term in terms} - written
    if not formula.terms:
        raise ValueError(f"The formula {text!r} has no attributes. Add some after the '~'.")
    return formula


def parse_terms(text: str) -> list[Term]:
    """Parse the right-hand side of a formula that has no random slopes."""
    formula = parse_formula(f"response ~ {text}")
    if formula.random:
        raise ValueError(f"Random slopes belong in the formula, not in {text!r}.")
    return [term for term in formula.terms if term]


def _syntax_tree(text: str) -> Any:
    if not isinstance(text, str):
        raise TypeError(f"The formula must be a string, not {type(text).__name__}.")
    try:
        tokens: list[Token] = []
        for token in Scanner(text).scan(add_intercept=False):
            if token.kind == "PIPE" and tokens and tokens[-1].kind == "PIPE":
                tokens.append(Token("IDENTIFIER", _INDEPENDENT))
            tokens.append(token)
        parser = Parser(tokens)
        tree = parser.parse()
    except (ScanError, ParseError, IndexError) as error:
        raise ValueError(
            f"Cannot read the formula {text!r}: {error}. Check its brackets and operators, "
            "write numbers without exponents, and put unusual column names in `backticks`."
        ) from None
    if not parser.at_end():
        rest = [token.lexeme for token in tokens[parser.current : -1]]
        raise ValueError(
            f"Text is left over in the formula {text!r}: {' '.join(rest)!r}. Join terms with '+', "
            "and put random slopes in brackets, as in (a + b | id)."
        )
    return tree


def _operator(node: Any) -> str | None:
    return node.operator.kind if isinstance(node, expr.Binary) else None


def _distinct(terms: list[Term]) -> list[Term]:
    first: dict[frozenset[Factor], Term] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    return list(first.values())


def _interact(*terms: Term) -> Term:
    return tuple(dict.fromkeys(itertools.chain(*terms)))


class _Expander:
    """Turns a syntax tree into terms, each mapped to whether it was only implied.

    formulae's own resolver forgets which terms came from ``*`` and which bracket a random slope
    stood in, and both matter here.
    """

    def __init__(self, formula: Formula, is_none: Callable[[str], bool]) -> None:
        self.formula, self.is_none = formula, is_none

    def expand(self, node: Any) -> dict[Term, bool]:
        if isinstance(node, expr.Grouping):
            return self.expand(node.expression)
        if _is_intercept(node):
            return {}
        if (name := column_name(node)) is not None:
            return {(Factor(name, () if self.is_none(name) else (name,)),): False}
        if isinstance(node, expr.Call):
            return {(_call_factor(node),): False}
        if _operator(node) == "PIPE":
            return self._random_slopes(node)
        if _operator(node) == "STAR_STAR":
            return self._power(node)
        if _operator(node) in ("PLUS", "MINUS", "COLON", "STAR", "SLASH"):
            return _combine(node.operator.kind, self.expand(node.left), self.expand(node.right))
        raise ValueError(
            "The formula holds something that is not a term, such as a number, a quoted string "
            "or a comparison. Wrap arithmetic in I(...), and column names in `backticks`."
        )

    def _power(self, node: Any) -> dict[Term, bool]:
        order = getattr(node.right, "value", None)
        base = self.expand(node.left)
        if not isinstance(order, int) or order < 1 or len(base) < 2:
            raise ValueError(
                "'**' makes interactions, as in (a + b + c)**2. For a power, write I(x**2)."
            )
        sizes = range(1, min(order, len(base)) + 1)
        return {_interact(*c): True for n in sizes for c in itertools.combinations(base, n)}

    def _random_slopes(self, node: Any) -> dict[Term, bool]:
        respondent, slopes = column_name(node.right), node.left
        if respondent is None or self.formula.respondent not in (None, respondent):
            raise ValueError(
                "Random slopes take one grouping column, the respondent, as in (a + b | id)."
            )
        self.formula.respondent = respondent
        block: str | None = f"bracket {len(self.formula.random)}"
        if _operator(slopes) == "PIPE":
            label = column_name(slopes.right) or str(getattr(slopes.right, "value", ""))
            block, slopes = (None if label == _INDEPENDENT else label), slopes.left
        terms = self.expand(slopes)
        if _has_intercept(slopes):
            self.formula.random.setdefault(frozenset(), block)
        for term in terms:
            if self.formula.random.setdefault(frozenset(term), block) != block:
                raise ValueError(
                    f"{term_name(term)!r} is in two groups of random slopes. Keep it in one."
                )
        return terms


def _is_intercept(node: Any) -> bool:
    if isinstance(node, expr.Unary):
        return _is_intercept(node.right)
    return isinstance(node, expr.Literal) and node.value in (0, 1)


def _has_intercept(node: Any) -> bool:
    """Tell whether a sum keeps its intercept, as it does without a ``0`` or ``- 1``."""
    if _operator(node) == "MINUS" and _is_intercept(node.right):
        return False
    if _operator(node) in ("PLUS", "MINUS"):
        return _has_intercept(node.left) and _has_intercept(node.right)
    return not _is_intercept(node) or getattr(node, "value", 0) == 1


def _combine(operator: str, left: dict[Term, bool], right: dict[Term, bool]) -> dict[Term, bool]:
    if operator == "PLUS":
        return {term: left.get(term, True) and right.get(term, True) for term in left | right}
    if operator == "MINUS":
        removed = {frozenset(term) for term in right}
        return {term: implied for term, implied in left.items() if frozenset(term) not in removed}
    if operator == "SLASH":
        return dict.fromkeys([*left, *(_interact(*left, term) for term in right)], True)
    crossed = {_interact(a, b): left[a] or right[b] for a in left for b in right}
    return crossed if operator == "COLON" else dict.fromkeys([*left, *right, *crossed], True)


def _call_factor(node: Any) -> Factor:
    if column_name(node.callee) == "mo":
        if len(node.args) != 1 or (name := column_name(node.args[0])) is None:
            raise ValueError("mo() takes one column name. Give its order with levels=.")
        return Factor(f"mo({name})", (name,), categorical=True, monotonic=True)
    if column_name(node.callee) != "C":
        expression, columns = inspect_call(node)
        return Factor(expression.replace("`", ""), columns, expression=expression)
    if len(node.args) != 1 or (name := column_name(node.args[0])) is None:
        raise ValueError(
            "C() takes one column name. Set the level order with levels= and the contrasts "
            "with coding=."
        )
    return Factor(name, (name,), categorical=True)


def term_name(term: Term) -> str:
    """Return a term's name, such as ``seat:price``."""
    return ":".join(factor.name for factor in term)
