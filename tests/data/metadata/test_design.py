import io
import json

import numpy as np
import pandas as pd
import patsy
import pytest
from scipy.interpolate import BSpline

from pyro_scholar.data.metadata.design import Design, missing_rows
from pyro_scholar.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
EVERYTHING = (
    "party*x + flag + s(x):party + embed(year, 2) + (x|party/seat) + rw(day) + day + C(year)"
    " + I(x^2) + poly(day, 2):party + s(log(x + 1), df=2)"
)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "party": rng.choice(["D", "R"], 60),
        "seat": rng.choice(["a", "b", "c"], 60),
        "x": rng.normal(5, 2, 60),
        "year": rng.choice([1990, 1991, 1994, 2000], 60),
        "flag": rng.random(60) < 0.5,
        "day": pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 300, 60), "D"),
    }
    return pd.DataFrame(columns, index=[f"d{i % 50}" for i in range(60)])


def table(**columns):
    return pd.DataFrame(columns).rename(index="d{}".format)


def dense(design, frame):
    blocks = []
    for term, (index, value) in zip(design.terms, design.encode(frame), strict=True):
        assert (index.dtype, value.dtype, index.shape) == (np.int64, np.float32, value.shape)
        assert (index >= 0).all() and len(set(term.names)) == term.width
        blocks.append(np.zeros((len(frame), term.width)))
        np.add.at(blocks[-1], (np.arange(len(frame))[:, None], index), value)
    return np.hstack(blocks)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_levels_numbers_and_products(frame):
    design = Design.fit("party*x + party:C(year)", frame)
    party = np.stack([frame.party == "D", frame.party == "R"], 1)
    z = ((frame.x - frame.x.mean()) / frame.x.std(ddof=0)).to_numpy()[:, None]
    cells = pd.get_dummies(frame.party + ":" + frame.year.astype(str))
    close(dense(design, frame), np.hstack([party, z, party * z, cells]))
    assert [t.names for t in design.terms] == [["D", "R"], ["x"], ["D:x", "R:x"], list(cells)]
    assert [t.levels and t.levels.values for t in design.terms] == [["D", "R"], None, None, None]
    assert design.columns == ["party", "x", "year"]


def test_embed_treats_numbers_as_levels(frame):
    (term,) = Design.fit("embed(year, 2)", frame).terms
    assert (term.kind, term.rank, term.names) == ("embed", 2, ["1990", "1991", "1994", "2000"])


def test_one_term_under_two_spellings(frame):
    assert [t.name for t in Design.fit("party + C(party) + Party", frame).terms] == ["party"]


def test_raw_timestamps():
    data = table(t=1_700_000_000 + np.arange(3))
    close(dense(Design.fit("t", data), data)[:, 0], np.array([-1, 0, 1]) * 1.5**0.5)


def test_splines_match_scipy_and_hold_outside_the_range(frame):
    design = Design.fit("s(x)", frame)
    low, a, b, high = frame.x.quantile([0, 1 / 3, 2 / 3, 1])
    basis = BSpline([low] * 4 + [a, b] + [high] * 4, np.eye(6), 3)
    x = np.linspace(low - 5, high + 5, 40)
    close(dense(design, table(x=x)), basis(x.clip(low, high)))
    assert design.encode(frame)[0][0].shape == (60, 4)


@pytest.mark.parametrize("distinct", [2, 3, 4, 5, 9])
def test_splines_keep_full_rank_with_few_or_tied_values(distinct):
    data = table(x=[0] * 50 + list(range(distinct)))
    matrix = dense(Design.fit("s(x)", data), data)
    assert np.linalg.matrix_rank(matrix) == matrix.shape[1] == min(distinct, 6)
    assert Design.fit("s(x, 10)", data).terms[0].width == distinct


@pytest.mark.parametrize("df", [2, 3, 5, 9])
def test_a_spline_spans_what_rs_does(frame, df):
    ours = dense(Design.fit(f"s(x, df={df})", frame), frame)
    theirs = patsy.dmatrix(f"bs(x, df={df}, degree={min(df, 3)})", frame)
    assert ours.shape == theirs.shape
    close(ours @ np.linalg.lstsq(ours, theirs)[0], theirs)


@pytest.mark.parametrize(
    ("formula", "compute"),
    [
        ("I(x^2)", np.square),
        ("log(x + 1)", np.log1p),
        ("I((x - 5)^2 / 100)", lambda x: (x - 5) ** 2),
        ("I(3 - 2 / x)", lambda x: -1 / x),
        ("I(-x^-0.5)", lambda x: -(x**-0.5)),
        ("sqrt(abs(2 * x - 1e1))", lambda x: abs(2 * x - 10) ** 0.5),
        ("I(x > 1 + 4)", lambda x: 1.0 * (x > 5)),
    ],
)
def test_arithmetic_is_that_of_a_column_made_beforehand(frame, formula, compute):
    frame = frame.assign(x=frame.x.mask(np.arange(60) == 3))
    made = frame.assign(z=compute(frame.x).where(frame.x.notna()))
    design = Design.fit(f"flag + {formula}", frame, missing="fill")
    close(dense(design, frame)[:, 2:], dense(Design.fit("z", made, missing="fill"), made))


def test_a_power_is_centred_only_where_its_lower_powers_make_that_harmless():
    data = table(year=np.arange(2001, 2007), side=list("ababab"))
    for formula in ("year + I(year^2)", "side * (year + I(year^2))"):
        square = [t for t in Design.fit(formula, data).terms if t.name == "I(year^2)"]
        assert np.corrcoef(dense(Design(square), data)[:, 0], data.year)[0, 1] == pytest.approx(0)
    for formula in ("I(year^2)", "I(year^3) + year", "I(year^2) + year + side:I(year^2)"):
        assert np.corrcoef(dense(Design.fit(formula, data), data)[:, 0], data.year)[0, 1] > 0.999


def test_polynomials_are_rs():
    # poly(1:5, 2) in R, whose columns have length 1 where these have variance 1.
    expected = np.array([[-2, -1, 0, 1, 2], [2, -1, -2, -1, 2]]).T / np.sqrt([10, 14])
    design = Design.fit("poly(year, 2)", table(year=np.arange(2001, 2006)))
    close(dense(design, table(year=np.arange(2001, 2006))), expected * 5**0.5)
    close(dense(design, table(year=[2006])), [[3 / 2**0.5, 7 / 2.8**0.5]])


def test_arithmetic_without_a_result_is_refused(frame):
    with pytest.raises(InputError, match=r"log\(x\) is not defined for '0' in row 'd1'.*x \+ 1"):
        Design.fit("log(x) + x", frame).encode(table(x=[3, 0]))
    for formula, message in [
        ("sqrt(x - 5)", "not defined"),
        ("I(day^2)", r"holds dates.*poly\(day, 2\)"),
        ("I(x > 100)", "is constant"),
        ("poly(year, 4)", "more than 4 different values"),
    ]:
        with pytest.raises(InputError, match=message):
            Design.fit(formula, frame)


def test_walks_interpolate(frame):
    design = Design.fit("rw(year)", frame)
    assert design.terms[0].names == ["1990", "1991", "1994", "2000"]
    close(design.terms[0].gaps, [0, 0.1, 0.3, 0.6])
    expected = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 2 / 3, 1 / 3, 0], [0, 0, 0, 1]]
    close(dense(design, table(year=[1900, 1991, 1992, 2050])), expected)
    # Of over 100 times, it keeps the first at or after each of 100 even marks.
    close(Design.fit("rw(t)", table(t=np.arange(199))).terms[0].gaps, [0] + [1 / 99] * 99)
    kept = Design.fit("rw(t)", table(t=np.arange(101) ** 2)).terms[0].gaps.cumsum() * 100**2
    close(np.sqrt(kept), np.unique(np.ceil(np.sqrt(np.linspace(0, 100**2, 100)))))
    days = ["1960-01-01", "2019-03-04"]
    assert Design.fit("rw(t)", table(t=days)).terms[0].names == days


def test_groups_are_observed_combinations_and_may_be_unseen():
    design = Design.fit("(x|a/b)", table(a=list("ppqq"), b=[1, 2, 1, 1], x=[1, -1, -1, 1]))
    assert [term.name for term in design.terms] == ["(1|a)", "(x|a)", "(1|a:b)", "(x|a:b)"]
    assert design.terms[2].names == ["p:1", "p:2", "q:1"]
    expected = [[1, 0, 3, 0, 0, 1, 0, 0, 3, 0], [0, 1, 0, 3] + [0] * 6, [0] * 10]
    close(dense(design, table(a=list("pqr"), b=[2, 2, 1], x=3)), expected)


def test_a_file_and_a_saved_design_encode_alike(frame):
    design = Design.fit(EVERYTHING, frame)
    text = pd.read_csv(io.StringIO(frame.to_csv()), dtype=str, index_col=0)
    from_text = Design.fit(EVERYTHING, text)
    loaded = Design.from_json(json.loads(json.dumps(design.to_json(), allow_nan=False)))
    assert loaded == design
    assert [t.names for t in from_text.terms] == [t.names for t in design.terms]
    for other, data in [(from_text, text), (from_text, frame), (loaded, text)]:
        np.testing.assert_array_equal(dense(other, data), dense(design, frame))


@pytest.mark.parametrize("rows", [[], [7], [55, 5, 3]])
def test_a_row_does_not_depend_on_the_others(frame, rows):
    design = Design.fit(EVERYTHING, frame)
    np.testing.assert_array_equal(dense(design, frame.iloc[rows]), dense(design, frame)[rows])


def test_new_dates_follow_the_training_order():
    design = Design.fit("rw(t)", table(t=["03/04/2019", "25/12/2019", "04/03/2019"]))
    close(dense(design, table(t=["03/04/2019"])), [[0, 1, 0]])
    close(dense(design, table(t=["03/04/2019", "12/25/2019"])), [[1, 0, 0], [0, 0, 1]])


def test_new_dates_follow_the_training_century():
    design = Design.fit("rw(t)", table(t=["1/25/2019", "1/25/2045"]))
    close(dense(design, table(t=["1/25/45", "1/25/19"])), [[0, 1], [1, 0]])


def test_months_are_evenly_spaced_unless_taken_as_given():
    data = table(t=[201911, 201912, 202001, 202002])
    close(Design.fit("rw(t)", data).terms[0].gaps, np.array([0, 30, 31, 31]) / 92)
    close(Design.fit("rw(I(t))", data).terms[0].gaps, np.array([0, 1, 89, 1]) / 91)


def test_missing_values():
    data = table(x=["1", "NA", "3", "2"], a=["p", "q", "", "p"], b=list("uuvv"))
    with pytest.raises(InputError, match=r"'x' is missing in row 'd1'.*\"drop\".*\"fill\""):
        Design.fit("x + a", data)
    assert missing_rows("x + (1|a)", data).tolist() == [False, True, True, False]
    design = Design.fit("x + a + b", data, missing="fill")
    assert design.terms[1].names == ["p", "q", "(missing)"]
    new = table(x=[None], a=[None], b=[None])
    close(dense(design, new), [[0, 0, 0, 1, 0, 0]])
    assert design.missing_rows(data).tolist() == [False, True, True, False]
    with pytest.raises(InputError, match="'b' is missing"):
        Design.fit("b", data).encode(new)


def test_unseen_levels(frame):
    new = table(party=["R", "Whig"], x=1)
    with pytest.raises(InputError, match=r"'Whig' in row 'd1'.*unseen_levels=\"average\""):
        Design.fit("party", frame).encode(new)
    design = Design.fit("party + party:x", frame, unseen="average")
    assert dense(design, new).any(1).tolist() == [True, False]


@pytest.mark.parametrize(
    ("formula", "make", "message"),
    [
        ("z", lambda f: 3, "'z' is constant"),
        ("z", lambda f: np.where(f.flag, 0.3, 0.1 + 0.2), "'z' is constant"),
        ("(1|z)", lambda f: "p", "'z' is constant"),
        ("x + z", lambda f: 7 - 2 * f.x, "'x' and 'z' are duplicates"),
        ("party + z", lambda f: f.party.map({"D": "y", "R": "x"}), "duplicates"),
        ("party + z", lambda f: (f.party == "D") * 1, "duplicates"),
        ("z", lambda f: [f"id{max(i, 1)}" for i in range(60)], "'z' looks like an id"),
        ("s(z)", lambda f: f.party, "not plain numbers"),
        ("z", lambda f: f.x * 1e200, "too large"),
        ("s(x, 50):s(z, 50):s(day, 50):seat", lambda f: f.x**2, "limit is 200,000"),
    ],
)
def test_useless_columns_are_refused(frame, formula, make, message):
    with pytest.raises(InputError, match=message):
        Design.fit(formula, frame.assign(z=make))


def test_nested_columns_are_fine(frame):
    Design.fit("party + senator + year + C(year)", frame.assign(senator=frame.party + frame.seat))


def test_values_that_overflow_are_refused(frame):
    with pytest.raises(InputError, match=r"too far outside.*'d0'"):
        Design.fit("x", frame).encode(table(x=[1e60]))


def test_many_levels_stay_sparse():
    data = table(g=np.arange(3000) % 1000)
    design = Design.fit("C(g) + (1|g)", data)
    for index, _ in design.encode(data):
        np.testing.assert_array_equal(index, data)


def test_an_absent_column_is_refused_with_a_remedy_that_works(frame):
    design, bare = Design.fit("party + x", frame, missing="fill"), frame.drop(columns="x")
    with pytest.raises(InputError, match=r"no column 'x'.*blank cells"):
        design.encode(bare)
    assert not design.encode(bare.assign(x=None))[1][1].any()
