from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_scholar.data.metadata.formula import parse
from pyro_scholar.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def names(formula):
    return [term.name for term in parse(formula)]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (" ~ a +\n b", ["a", "b"]),
        ("a*b", ["a", "b", "a:b"]),
        ("a*b:c", ["a", "b:c", "a:b:c"]),
        ("(a + b):c", ["a:c", "b:c"]),
        ("a:b + b:a + a:a + a", ["a:b", "a"]),
        ("C( a ):s(x,4) + s(x)", ["C(a):s(x, 4)", "s(x)"]),
        ("embed(year,2) + rw(year)", ["embed(year, 2)", "rw(year)"]),
        ("`a + b` + s(`vote (%)`) + `2019`", ["a + b", "s(vote (%))", "2019"]),
        ("user.age + año + हिन्दी + class + 2nd", ["user.age", "año", "हिन्दी", "class", "2nd"]),
        ("s + C + s(s)", ["s", "C", "s(s)"]),
        ("(x|g)", ["(1|g)", "(x|g)"]),
        ("(1 + x + z | C(g))", ["(1|g)", "(x|g)", "(z|g)"]),
        ("(1|a/b/c)", ["(1|a)", "(1|a:b)", "(1|a:b:c)"]),
        ("x + (1|a:b)", ["x", "(1|a:b)"]),
        ("~ 1", []),
        ("1 + a", ["a"]),
        ("factor(a) + as.factor(a) + as.character(`b c`)", ["C(a)", "C(b c)"]),
        ("s(x, df=5) + s(x, 5) + bs(x, df = 5) + ns(z, 3)", ["s(x, 5)", "s(z, 3)"]),
        ("x + I(x^2) + I(x**2) + a:I((x-0.5)^3)", ["x", "I(x^2)", "a:I((x - 0.5)^3)"]),
        ("poly(x, 2) + poly(z, degree=3, raw=FALSE)", ["poly(x, 2)", "poly(z, 3)"]),
        ("poly(x, 3, raw = TRUE)", ["x", "I(x^2)", "I(x^3)"]),
        ("log(x+1) + s(log10(x)) + I(x >= 65)", ["log(x + 1)", "s(log10(x))", "I(x >= 65)"]),
        ("scale(x) + as.Date(day) + s(as.numeric(z))", ["x", "as.Date(day)", "s(as.numeric(z))"]),
        ("(a + b + c)^2 - c:b", ["a", "b", "c", "a:b", "a:c"]),
        (["a + b", "c"], ["a + b", "c"]),
    ],
)
def test_expansion(formula, expected):
    assert names(formula) == expected


def test_kinds():
    terms = parse("a + s(x) + embed(a, 2) + (1|g) + rw(t)")
    assert [term.kind for term in terms] == ["fixed", "fixed", "embed", "group", "walk"]


@pytest.mark.parametrize(
    "formula",
    [
        *["", "~", "y ~ a", "a - 1", "0 + a", "a b", "a +", "+a", "(a", "a)", "()", "a, b", "`a"],
        *[
            "a**2",
            "a/b",
            "a^2",
            "eval(a)",
            "log(a, 2)",
            "s(a + b)",
            "s(x, 1)",
            "s(x, 2.5)",
            "s(x, knots=4)",
            "I(a * b)",
            "I(x + x)",
            "I(2)",
            "I(x / 0^-1)",
            "poly(x)",
            "poly(x, 11)",
            "factor(log(x))",
            "log(x.__class__())",
            "1:a",
            "(a + b):2",
        ],
        *["embed(a)", "embed(a, 0)", "C(a, 2)", "C(:a)", "C(a)(b)", "a:rw(t)", "a*embed(b, 2)"],
        *["a + 1|g", "(0 + x|g)", "(1|s(x))", "(1|a|b)", "(x||g)", "(rw(t)|g)", "a:(1|g)", "(1|1)"],
    ],
)
def test_anything_else_lists_what_is_allowed(formula):
    with pytest.raises(InputError, match=r"may hold a \+ b"):
        parse(formula)


def test_nothing_is_evaluated(tmp_path):
    with pytest.raises(InputError):
        parse(f"open('{tmp_path / 'made'}', 'w')")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "formula",
    [
        "a" * 10_001,
        "(" * 21 + "a" + ")" * 21,
        "+".join("a" * 2000),
        "+".join(f"x{i}" for i in range(251)),
        "*".join("abcdefghijklmnop"),
        ":".join(["(a+b+c+d+e+f+g+h+i+j+k+l+m+n+o+p)"] * 5),
        [f"x{i}" for i in range(251)],
    ],
    ids=range(7),
)
def test_limits(formula):
    with pytest.raises(InputError, match="limit"):
        parse(formula)


def test_the_longest_chain_fits_on_the_stack():
    assert names("+".join("a" * 501)) == names(":".join("a" * 501)) == ["a"]


@seeded
@given(
    st.lists(
        st.sampled_from([*"ab12+*:/|(),`~ ", "s(", "C(", "rw(", "(1|", "a)", "I(", *"-^=>"]),
        max_size=9,
    )
)
def test_any_text_parses_or_is_refused(pieces):
    with suppress(InputError):
        assert parse("".join(pieces)) or "1" in pieces or "-" in pieces


@seeded
@given(
    st.recursive(
        st.sampled_from(["a", "b", "C(c)", "s(x, 4)", "I(x^2)", "log(x + 1)", "poly(x, 2)"]),
        lambda inner: st.builds("({}{}{})".format, inner, st.sampled_from("+*:"), inner),
        max_leaves=6,
    )
)
def test_names_parse_back_to_their_terms(formula):
    assert parse(" + ".join(names(formula))) == parse(formula)
