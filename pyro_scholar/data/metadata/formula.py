"""Parse a formula into terms. Nothing is evaluated, and no data is needed.

Names are swapped for placeholders, and both `^` and `:` for `**`, which binds as tightly. Python's
parser then gives a tree, of which a closed set of nodes is accepted.
"""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import regex

from pyro_scholar.data.metadata.arithmetic import FUNCTIONS, UNCHANGED, Step, read_steps
from pyro_scholar.errors import InputError

MAX_LENGTH = 10_000
MAX_NESTING = 20
MAX_TERMS = 250
MAX_OPERATORS = 500
MAX_ORDER = 6
MAX_DF = 100
MAX_DEGREE = 10
MAX_RANK = 1_000

Formula = str | Sequence[str]
TermKind = Literal["fixed", "embed", "group", "walk"]

_ALLOWED = (
    "A formula may hold a + b, a:b, a*b, parentheses, C(a), log(x + 1), I(x^2), poly(x, 2), s(x), "
    "s(x, df), embed(a, n), rw(time), (1|g), (x|g), (1|a/b) and (1|a:b). Put a name with spaces "
    "or symbols in back-ticks."
)
_TOKEN = regex.compile(
    r"""`(?P<quoted>[^`]+)`
      | (?P<number>([0-9]{1,15}\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,2})?)(?![\w.])
      | (?P<word>[\w.]+)
      | (?P<symbol>\*\*|[<>]=|\S)""",
    regex.VERBOSE,
)
_OPERATORS = ("+", "-", "*", "/", "|", ":", "^", "**", "<", "<=", ">", ">=")
_SYNONYMS = {"factor": "C", "as.factor": "C", "as.character": "C", "bs": "s", "ns": "s"}
# For each function that takes a number: its name as a keyword, and its limits.
_SIZES = {"s": ("df", 2, MAX_DF), "poly": ("degree", 1, MAX_DEGREE), "embed": ("n", 1, MAX_RANK)}


@dataclass(frozen=True)
class Variable:
    """A column, with the function that codes it ("" for none) and that function's number.

    Attributes:
        expression: The arithmetic on the column as it is written, with {} for the column.
        steps: The same arithmetic, to compute.
    """

    column: str
    function: str = ""
    size: int | None = None
    expression: str = "{}"
    steps: tuple[Step, ...] = ()

    def __str__(self) -> str:
        inner = self.expression.format(self.column)
        size = "" if self.size is None else f", {self.size}"
        return f"{self.function}({inner}{size})" if self.function else inner

    @property
    def is_bare(self) -> bool:
        return self == Variable(self.column)

    @property
    def is_as_given(self) -> bool:
        """I(x) vouches for the numbers: none is a code for a missing value, or a date."""
        return "I({})" in self.expression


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


def quoted(column: object) -> str:
    """A column's name as a formula needs it."""
    return str(column) if str(column).isidentifier() else f"`{column}`"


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
        source, previous = [], ""
        depth = operators = 0
        tokens = list(_TOKEN.finditer(self.text.strip().removeprefix("~")))
        if any(token["symbol"] == "~" for token in tokens):
            raise self.error("has a left side. Leave out all that comes before the ~")
        for token in tokens:
            if symbol := token["symbol"]:
                if symbol not in (*_OPERATORS, "(", ")", ",", "="):
                    raise self.error(f"cannot hold {symbol!r} there")
                if symbol == "|" and not depth:
                    raise self.error("needs parentheses around each group term")
                depth += (symbol == "(") - (symbol == ")")
                _limit(depth, MAX_NESTING, "nested parentheses")
                operators += symbol in _OPERATORS
                source.append("**" if symbol in ":^" else symbol)
            elif number := token["number"]:
                if previous == ":":
                    raise self.error(f"has the number {number} in a product")
                source.append(f"{float(number):.15g}")
            else:
                source.append(f"_{len(self.names)}")
                self.names[source[-1]] = token["quoted"] or token["word"]
            previous = token[0]
        if not source:
            raise self.error("is empty")
        # This bounds the depth of the tree, and so of the recursion.
        _limit(operators, MAX_OPERATORS, "operators")
        try:
            tree = ast.parse(" ".join(source), mode="eval")
        except (SyntaxError, RecursionError, MemoryError):
            raise self.error("has an operator or a parenthesis missing or out of place") from None
        return self.terms(tree.body)

    def terms(self, node: ast.expr, grouping: bool = False) -> list[ParsedTerm]:
        """Expand a node. `/` nests groups, so it is allowed only after a bar."""
        match node:
            case ast.Constant(1):
                return []  # the intercept, which needs no term
            case ast.Constant(0) | ast.UnaryOp() | ast.BinOp(_, ast.Sub(), ast.Constant()):
                raise self.error("removes the intercept, which cannot be done. Leave that out")
            case ast.BinOp(left, ast.BitOr(), right):
                return self.grouped(left, right)
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(order))):
                return self.crossed(self.terms(left), order)
            case ast.BinOp(left, operator, right):
                a, b = self.terms(left, grouping), self.terms(right, grouping)
                match operator:
                    case ast.Add():
                        return _distinct(a + b)
                    case ast.Sub():
                        return _distinct(b + a)[len(b) :]
                    case ast.Pow():
                        return self.products(a, b)
                    case ast.Mult():
                        return _distinct(a + b + self.products(a, b))
                    case ast.Div() if grouping:
                        return _distinct(a + self.products([self.product(a)], b))
                raise self.error("has '/' outside a group term")
            case ast.Name(name):
                return [ParsedTerm((Variable(self.names[name]),))]
            case ast.Call(ast.Name(name)):
                return [ParsedTerm((variable,)) for variable in self.call(self.names[name], node)]
            case ast.Constant(number):
                raise self.error(f"has the number {number!r} in place of a column")
        raise self.error("has an operator or a parenthesis missing or out of place")

    def crossed(self, terms: list[ParsedTerm], order: int) -> list[ParsedTerm]:
        """(a + b + c)^2: the terms, and their products up to that order."""
        if len(terms) < 2 or not 1 <= order <= MAX_ORDER:
            raise self.error(f"has ^{order}, which crosses terms. For a power, write I(x^{order})")
        crossed = terms
        for _ in range(order - 1):
            crossed = _distinct(crossed + self.products(crossed, terms))
        return crossed

    def product(self, terms: list[ParsedTerm]) -> ParsedTerm:
        for term in terms:
            if term.kind != "fixed":
                raise self.error(f"has {term.name} inside another term, but it must stand alone")
        variables = tuple(dict.fromkeys(v for term in terms for v in term.variables))
        _limit(len(variables), MAX_ORDER, "columns in one product")
        return ParsedTerm(variables)

    def products(self, left: list[ParsedTerm], right: list[ParsedTerm]) -> list[ParsedTerm]:
        if not left or not right:
            raise self.error("has the number 1 in a product")
        _limit(len(left) * len(right), MAX_TERMS, "terms")
        return _distinct([self.product([a, b]) for a in left for b in right])

    def grouped(self, left: ast.expr, right: ast.expr) -> list[ParsedTerm]:
        slopes = [(), *(self.product([term]).variables for term in self.terms(left))]
        terms = []
        for term in self.terms(right, grouping=True):
            if term.groups or not all(v.is_bare or v.function == "C" for v in term.variables):
                raise self.error(f"groups by {term.name}, which is not a category")
            groups = tuple(Variable(v.column) for v in term.variables)
            terms += [ParsedTerm(slope, groups) for slope in slopes]
        if not terms:
            raise self.error("has no column after a bar")
        return _distinct(terms)

    def call(self, written: str, node: ast.Call) -> list[Variable]:
        """One variable or, for a raw polynomial, one for each power."""
        function = _SYNONYMS.get(written, written)
        if function in (*UNCHANGED, *FUNCTIONS):
            return [self.arithmetic(node)]
        if function not in ("C", "rw", "scale", *_SIZES):
            raise self.error(f"has the unknown function {written!r}")
        keyword, low, high = _SIZES.get(function, ("", 0, 0))
        options = {self.names.get(str(each.arg)): each.value for each in node.keywords}
        is_raw = function == "poly" and self.is_true(options.pop("raw", ast.Constant(0)))
        sizes = [*node.args[1:], *options.values()]
        if not node.args or options.keys() - {keyword} or len(sizes) > bool(keyword):
            raise self.error(f"gives {written}() the wrong arguments")
        variable = self.arithmetic(node.args[0])
        if function in ("C", "embed") and not variable.is_bare:
            raise self.error(f"needs a column's name in {written}()")
        match sizes:
            case [] if function == "scale":
                return [variable]  # Every number is standardised anyway.
            case [] if function in ("C", "s", "rw"):
                return [replace(variable, function=function)]
            case [ast.Constant(int(size))] if low <= size <= high and is_raw:
                return [variable, *(_power(variable, power) for power in range(2, size + 1))]
            case [ast.Constant(int(size))] if low <= size <= high:
                return [replace(variable, function=function, size=size)]
        raise self.error(f"needs a whole number from {low} to {high:,} in {written}()")

    def is_true(self, node: ast.expr) -> bool:
        return self.names.get(ast.unparse(node), ast.unparse(node)) in ("TRUE", "True", "T", "1")

    def arithmetic(self, node: ast.expr) -> Variable:
        try:
            column, steps = read_steps(node, self.names)
            text = ast.unparse(node).replace(" ** ", "^")
        except (ValueError, RecursionError):
            problem = f"has more in a function than one column, numbers and {', '.join(FUNCTIONS)}"
            raise self.error(problem) from None
        if not isinstance(column, str):
            raise self.error(f"has the number {column:g} in place of a column")
        # Functions get their names back, and the one name that is left is the column.
        text = regex.sub(r"_\d+(?=\()", lambda name: self.names[name[0]], text)
        return Variable(column, expression=regex.sub(r"_\d+", "{}", text), steps=tuple(steps))


def _power(variable: Variable, power: int) -> Variable:
    steps = (*variable.steps, ("power", float(power)))
    return replace(variable, expression=f"I({variable.expression}^{power})", steps=steps)
