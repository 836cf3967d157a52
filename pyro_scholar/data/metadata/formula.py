"""Parse a formula into terms. Nothing is evaluated, and no data is needed.

Names are swapped for placeholders and `:` for `**`, which binds as tightly. Python's parser then
gives a tree, of which a closed set of nodes is accepted.
"""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import regex

from pyro_scholar.errors import InputError

MAX_LENGTH = 10_000
MAX_NESTING = 20
MAX_TERMS = 250
MAX_OPERATORS = 500
MAX_ORDER = 6
MAX_DF = 100
MAX_RANK = 1_000

Formula = str | Sequence[str]
TermKind = Literal["fixed", "embed", "group", "walk"]

_ALLOWED = (
    "A formula may hold a + b, a:b, a*b, parentheses, C(a), log(x), s(x), s(x, df), "
    "embed(a, n), rw(time), (1|g), (x|g), (1|a/b) and (1|a:b). It needs no intercept. Put a "
    "name with spaces or symbols in back-ticks."
)
_TOKEN = regex.compile(r"`(?P<quoted>[^`]+)`|(?P<word>[\w.]+)|(?P<symbol>\S)")


@dataclass(frozen=True)
class Variable:
    """A column, with the function applied to it ("" for none) and that function's number."""

    column: str
    function: str = ""
    size: int | None = None

    def __str__(self) -> str:
        size = "" if self.size is None else f", {self.size}"
        return f"{self.function}({self.column}{size})" if self.function else self.column


@dataclass(frozen=True)
class ParsedTerm:
    """A product of variables, which varies by the combinations of `groups` if there are any."""

    variables: tuple[Variable, ...]
    groups: tuple[Variable, ...] = ()

    @property
    def kind(self) -> TermKind:
        if self.groups:
            return "group"
        function = self.variables[0].function
        return "embed" if function == "embed" else "walk" if function == "rw" else "fixed"

    @property
    def name(self) -> str:
        product = ":".join(map(str, self.variables))
        return f"({product or 1}|{':'.join(map(str, self.groups))})" if self.groups else product


def parse(formula: Formula) -> list[ParsedTerm]:
    """The terms of a formula, or of a list of column names, in order and without repeats."""
    if isinstance(formula, str):
        return _Parser(formula).parse()
    if not isinstance(formula, Iterable) or not all(isinstance(name, str) for name in formula):
        raise InputError(f"Give a formula or a list of column names, not {formula!r}.")
    return _distinct([ParsedTerm((Variable(name),)) for name in formula])


def _limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"The formula has more than {limit:,} {what}, which is the limit.")


def _distinct(terms: list[ParsedTerm]) -> list[ParsedTerm]:
    first: dict[object, ParsedTerm] = {}
    for term in terms:
        first.setdefault((frozenset(term.variables), frozenset(term.groups)), term)
    _limit(len(first), MAX_TERMS, "terms")
    return list(first.values())


class _Parser:
    def __init__(self, text: str) -> None:
        _limit(len(text), MAX_LENGTH, "characters")
        self.text = text
        self.names: dict[str, str] = {}

    def error(self, problem: str) -> InputError:
        shown = self.text if len(self.text) <= 200 else self.text[:200] + "..."
        return InputError(f"The formula {shown!r} {problem}. {_ALLOWED}")

    def parse(self) -> list[ParsedTerm]:
        source, depth = [], 0
        for token in _TOKEN.finditer(self.text.strip().removeprefix("~")):
            if symbol := token["symbol"]:
                if symbol not in "+*:/|(),":
                    raise self.error(f"cannot hold {symbol!r} there")
                if symbol == "|" and not depth:
                    raise self.error("needs parentheses around each group term")
                depth += (symbol == "(") - (symbol == ")")
                _limit(depth, MAX_NESTING, "nested parentheses")
                source.append("**" if symbol == ":" else symbol)
            elif regex.fullmatch(r"[0-9]{1,9}", token[0]):
                source.append(str(int(token[0])))
            else:
                source.append(f"_{len(self.names)}")
                self.names[source[-1]] = token["quoted"] or token["word"]
        if not source:
            raise self.error("is empty")
        # This bounds the depth of the tree, and so of the recursion.
        _limit(sum(piece[0] in "+*/|" for piece in source), MAX_OPERATORS, "operators")
        try:
            tree = ast.parse(" ".join(source), mode="eval")
        except (SyntaxError, RecursionError):
            raise self.error("has an operator or a parenthesis missing or out of place") from None
        return self.terms(tree.body)

    def terms(self, node: ast.expr, grouping: bool = False) -> list[ParsedTerm]:
        """Expand a node. `/` nests groups, so it is allowed only after a bar."""
        match node:
            case ast.BinOp(left, ast.BitOr(), right):
                return self.grouped(left, right)
            case ast.BinOp(left, operator, right):
                a, b = self.terms(left, grouping), self.terms(right, grouping)
                match operator:
                    case ast.Add():
                        return _distinct(a + b)
                    case ast.Pow():
                        return self.products(a, b)
                    case ast.Mult():
                        return _distinct(a + b + self.products(a, b))
                    case ast.Div() if grouping:
                        return _distinct(a + self.products([self.product(a)], b))
                raise self.error("has '/' outside a group term")
        return [ParsedTerm((self.variable(node),))]

    def product(self, terms: list[ParsedTerm]) -> ParsedTerm:
        for term in terms:
            if term.kind != "fixed":
                raise self.error(f"has {term.name} inside another term, but it must stand alone")
        variables = tuple(dict.fromkeys(v for term in terms for v in term.variables))
        _limit(len(variables), MAX_ORDER, "columns in one product")
        return ParsedTerm(variables)

    def products(self, left: list[ParsedTerm], right: list[ParsedTerm]) -> list[ParsedTerm]:
        _limit(len(left) * len(right), MAX_TERMS, "terms")
        return _distinct([self.product([a, b]) for a in left for b in right])

    def grouped(self, left: ast.expr, right: ast.expr) -> list[ParsedTerm]:
        slopes = [(), *self.slopes(left)]
        terms = []
        for term in self.terms(right, grouping=True):
            if term.groups or any(v.function not in ("", "C") for v in term.variables):
                raise self.error(f"groups by {term.name}, which is not a category")
            groups = tuple(Variable(v.column) for v in term.variables)
            terms += [ParsedTerm(slope, groups) for slope in slopes]
        return _distinct(terms)

    def slopes(self, node: ast.expr) -> list[tuple[Variable, ...]]:
        match node:
            case ast.Constant(1):
                return []
            case ast.BinOp(left, ast.Add(), right):
                return self.slopes(left) + self.slopes(right)
        return [self.product([term]).variables for term in self.terms(node)]

    def variable(self, node: ast.expr) -> Variable:
        match node:
            case ast.Name(name):
                return Variable(self.names[name])
            case ast.Constant(number):
                raise self.error(f"has the number {number!r} in place of a column")
            case ast.Call(ast.Name(name), arguments, []):
                return self.call(self.names[name], arguments)
        raise self.error("has an operator or a parenthesis missing or out of place")

    def call(self, function: str, arguments: list[ast.expr]) -> Variable:
        match function, arguments:
            case (("C" | "log" | "s" | "rw"), [ast.Name(name)]):
                return Variable(self.names[name], function)
            case (("s" | "embed"), [ast.Name(name), ast.Constant(int(size))]):
                low, high = (2, MAX_DF) if function == "s" else (1, MAX_RANK)
                if not low <= size <= high:
                    raise self.error(f"needs a number from {low} to {high:,} in {function}()")
                return Variable(self.names[name], function, size)
            case (("C" | "log" | "s" | "rw" | "embed"), _):
                raise self.error(f"gives {function}() the wrong arguments")
        raise self.error(f"has the unknown function {function!r}")
