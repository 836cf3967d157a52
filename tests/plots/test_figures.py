"""Figures draw the numbers of their tables, keep text as text, and leave matplotlib as it was."""

import io
import re
import sys
from copy import copy
from itertools import combinations, pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar import plots
from pyro_scholar.analysis import views

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")

# As mathematics, each of these would stop matplotlib with an error.
NAME, A, B = r"$\nope$ war", r"_$a^$", r"b $\x$"
SIDE = np.resize([A, B], 400)


def wording(theta):
    """Within topic 0, side A favours its first three words and side B its next three."""
    lean = np.zeros(60)
    lean[:3], lean[3:6] = 2, -2
    return np.where(SIDE == A, 1, -1)[:, None] * theta[:, :1] * lean


TRUTH = plant(n_topics=3, spare=24, wording=wording)


@pytest.fixture(scope="module")
def fit():
    year = np.arange(400) // 20 + 1990
    corpus = TRUTH.corpus(
        side=SIDE,
        year=year,
        treated=np.arange(400) // 2 % 2,
        date=pd.Timestamp("2001-01-01") + pd.to_timedelta(np.arange(400), "D"),
        era=[f"$\\e{y // 10}$" for y in year],
        tone=np.where(TRUTH.theta[:, 0] > 0.3, "pro", "anti"),
        largest=[f"$\\t{k}$" for k in TRUTH.theta.argmax(axis=1)],
        size=TRUTH.theta[:, 1] * 50,
    )
    content = "embed(year, 2) + embed(era, 3)"
    labels = ["tone", "largest", "size"]
    fit = quick(3, labels=labels, label_weight=3, content=content, interactions="side").fit(corpus)
    fit.name_topics({0: NAME, 1: "a very long name " * 20})
    return fit


@pytest.fixture(scope="module")
def effects(fit):
    return fit.effects("side + s(date) + era")


FIGURES = {
    "topics": lambda fit, _, **ax: plots.topics(fit, **ax),
    "effects": lambda fit, e, **ax: plots.effects(fit, e.contrast("side", A, B), **ax),
    "trends": lambda fit, e, **ax: plots.trends(fit, e, "date", by="side", **ax),
    "wording": lambda fit, _, **ax: plots.wording(fit, "side", A, B, topic=NAME, n_words=4, **ax),
    "loss": lambda fit, _, **ax: plots.loss(fit, **ax),
    "topic_labels": lambda fit, _, **ax: plots.topic_labels(fit, label="largest", **ax),
    "topic_wording": lambda fit, _, **ax: plots.topic_wording(fit, **ax),
    "embeddings": lambda fit, _, **ax: plots.embeddings(fit, "embed(era, 3)", **ax),
}


def texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return "\n".join(text.get_text() for text in figure.findobj(Text))


def artist(ax, kind):
    return next(found for found in ax.collections if isinstance(found, kind))


@pytest.mark.filterwarnings("error::UserWarning:matplotlib")
@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_keeps_text_as_text_and_leaves_no_state(fit, effects, name):
    settings, had_pyplot = (
        dict(matplotlib.rcParams.copy().items()),
        "matplotlib.pyplot" in sys.modules,
    )
    figure = FIGURES[name](fit, effects)
    expected = {"loss": "interactions.side", "embeddings": r"$\e199$"}.get(name, NAME)
    assert expected in texts(figure)
    assert figure.canvas.manager is None and had_pyplot == ("matplotlib.pyplot" in sys.modules)
    assert dict(matplotlib.rcParams.copy().items()) == settings


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_draws_on_the_callers_axis(fit, effects, name):
    figure = Figure()
    other, ax = figure.subfigures(1, 2)[1].subplots(2)
    assert FIGURES[name](fit, effects, ax=ax) is figure
    assert ax.has_data() or ax.child_axes
    assert figure.axes == [other, ax] and not other.has_data()


def test_a_notebook_can_show_a_figure(fit):
    assert plots.topics(fit)._repr_png_().startswith(b"\x89PNG")


def test_bars_are_mean_shares(fit):
    (ax,) = plots.topics(fit).axes
    means = fit.shares().mean().sort_values(ascending=False)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(means.tolist(), abs=1e-5)
    assert ax.get_yticklabels()[means.index.get_loc(NAME)].get_text() == f"{NAME} (0)"


def test_a_forest_has_the_tables_intervals(fit, effects):
    term = effects.table["term"][0]
    table = effects.table[effects.table["term"] == term].sort_values("estimate", ascending=False)
    (ax,) = plots.effects(fit, effects, term).axes
    ends = np.array(artist(ax, LineCollection).get_segments())[:, :, 0]
    assert np.allclose(ends, 100 * table[["lower", "upper"]])
    assert np.allclose(artist(ax, PathCollection).get_offsets()[:, 0], 100 * table["estimate"])
    assert [int(t.get_text()[-2]) for t in ax.get_yticklabels()] == table["topic"].tolist()
    assert "no interval" in texts(plots.effects(fit, table.assign(lower=np.nan, upper=np.nan)))


def test_curves_differ_without_colour_and_their_key_is_whole(fit, effects):
    (ax,) = plots.trends(fit, effects, "date", by="side", topics=NAME).axes
    curve = effects.curve("date", by="side")
    dots = np.concatenate([each.get_offsets()[:, 1] for each in ax.collections[::2]])
    assert np.allclose(dots, effects.observed("date", "side").query("topic == 0")["mean"])
    own = curve[curve["topic"] == 0]
    assert np.allclose(np.concatenate([line.get_ydata() for line in ax.lines]), own["estimate"])
    assert len({line.get_linestyle() for line in ax.lines}) == 2
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [A, B]
    assert r"$\e200$" in texts(plots.trends(fit, effects, "era", topics=[1]))


@pytest.mark.parametrize(("label", "level"), [("tone", "anti"), ("size", None)])
def test_topics_stand_beside_their_labels(fit, label, level):
    table = fit.topic_labels(label=label)
    table = table[table["level"] == level] if level else table
    (ax,) = plots.topic_labels(fit, label=label, level=level).axes
    shown = artist(ax, PathCollection).get_offsets()[:, 0]
    assert np.allclose(shown, table["estimate"].sort_values(ascending=False))


def test_the_sides_of_a_topic_are_the_planted_words(fit):
    topic = TRUTH.order(fit)[0]
    ax = plots.topic_wording(fit, A, B, topics=topic, n_words=3).axes[0]
    first, second = (
        set(re.findall(r"w\d+", " ".join(t.get_text() for t in ax.texts if t.get_ha() == side)))
        for side in ("right", "left")
    )
    assert first == {"w000", "w001", "w002"} and len(second & {"w003", "w004", "w005"}) >= 2


LONG = "Foreign relations and commercial treaties with the Government of "
LONG_FIGURES = {
    "topics": lambda fit, *_: plots.topics(fit, n_words=12),
    "effects": lambda fit, effects, _: plots.effects(fit, effects, "power"),
    "trends": lambda fit, effects, _: plots.trends(fit, effects, "year", by="power"),
    "gap": lambda fit, e, _: plots.trends(fit, e, "year", contrast=("power", *POWERS), topics=0),
    "trend": lambda fit, effects, _: plots.trends(fit, effects, "year", by="power", topics=0),
    "wording": lambda fit, _, data: plots.wording(
        fit, "power", *POWERS, data=data, topic=0, n_words=3
    ),
    "topic_labels": lambda fit, *_: plots.topic_labels(fit, label="tone"),
    "topic_wording": lambda fit, *_: plots.topic_wording(fit),
    "correlations": lambda fit, *_: plots.correlations(fit),
}
POWERS = "The United Kingdom of Great Britain and Ireland", "The United Mexican States"


@pytest.fixture(scope="module")
def long_named(fit):
    named = copy(fit)
    named.name_topics([LONG + "Britain", LONG + "Mexico", "WAR AND NAVY " * 4])
    data = TRUTH.corpus(power=np.where(SIDE == A, *POWERS), year=np.arange(400) // 20)
    return named, named.effects("power * year", data), data


@pytest.mark.parametrize("name", LONG_FIGURES)
def test_long_names_are_whole_and_nothing_runs_off_or_over(long_named, name):
    figure = LONG_FIGURES[name](*long_named)
    figure.draw_without_rendering()
    found = [*figure.texts]
    for ax in figure.axes:
        found += [*ax.texts, ax._left_title, ax.xaxis.label, ax.yaxis.label]
        found += [label for label in ax.get_yticklabels() if not label.get_text().endswith("%")]
    keys = [key for key in [*figure.legends, *(ax.get_legend() for ax in figure.axes)] if key]
    found = [each for each in found + [t for key in keys for t in key.texts] if each.get_text()]
    whole = " ".join(" ".join(each.get_text().split()) for each in found)
    assert LONG + "Britain" in whole and "…" not in whole
    boxes = [each.get_window_extent().padded(-1) for each in found]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert not any(key.get_window_extent().overlaps(ax.bbox) for key in keys for ax in figure.axes)


def test_the_map_has_each_levels_vector(fit):
    table = fit.covariate_embeddings()
    vectors = table["value"][table["term"] == "embed(year, 2)"].to_numpy().reshape(-1, 2)
    ax = plots.embeddings(fit).axes[0]
    assert np.allclose(artist(ax, PathCollection).get_offsets(), vectors)
    assert ax.texts
    for text in ax.texts:
        assert np.allclose(text.xy, vectors[int(text.get_text()) - 1990])


def test_fifty_topics_keep_their_rows_apart():
    fit = quick(50, steps=3).fit(plant(block=40).corpus(side=SIDE, year=np.arange(400)))
    effects = fit.effects("side + s(year)")
    figure = plots.effects(fit, effects)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 50 and not any(a.overlaps(b) for a, b in pairwise(boxes))
    assert min(box.x0 for box in boxes) >= 0
    assert len(plots.trends(fit, effects, "year").axes) == 12


def test_a_column_stands_for_its_only_comparison(fit, effects):
    (ax,) = plots.effects(fit, fit.effects("side * treated"), "treated").axes
    assert ax.get_title("left") == "treated: 1 vs 0"
    with pytest.raises(ps.InputError, match="Choose one term= from 'C"):
        views.choose_term(pd.DataFrame({"term": ["a: y vs x", "C: q vs p", "C: r vs p"]}), "C")


def test_a_mean_is_not_called_a_difference(fit):
    label = plots.effects(fit, fit.effects("~ 1")).axes[0].get_xlabel()
    assert label == "Mean share of tokens, in percent, with 95% intervals."


def test_a_treatment_of_0_or_1_is_named_and_has_nothing_between(fit):
    result = fit.effects("treated + year")
    assert "treated = 1" in texts(plots.trends(fit, result, "year", by="treated", topics=0))
    assert "more in treated = 0" in texts(plots.wording(fit, "treated", 1, 0, n_words=2))
    (ax,) = plots.trends(fit, result, "treated", topics=0).axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0", "1"]
    assert ax.lines[0].get_linestyle() == "None"


def test_mistakes_are_named(fit, effects):
    for message, draw in {
        "Choose one term": lambda: plots.effects(fit, effects),
        "no term 'age'": lambda: plots.effects(fit, effects, "age"),
        "Pass the result": lambda: plots.trends(fit, effects.table, "date"),
        "no level 'c'": lambda: plots.topic_wording(fit, "c"),
        "two different": lambda: plots.topic_wording(fit, B),
        "label=": lambda: plots.topic_labels(fit),
        "one matplotlib Axes": lambda: plots.loss(fit, ax=Figure()),
    }.items():
        with pytest.raises(ps.InputError, match=message):
            draw()
