import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import plant

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.report.paper import HEADING

FIT = "fit data.csv -k 3 --steps 8 --prevalence party --quiet"


def answers():
    planted = plant(size=90, n_topics=3, length=30)
    words = np.array([f"word{a}{b}" for a in "abcdef" for b in "abcdefgh"])
    return pd.DataFrame(
        {
            "text": [" ".join(words.repeat(counts)) for counts in planted.counts],
            "party": ["left", "right"] * 45,
            "town": [f"town {row % 30}" for row in range(90)],
            "age": np.linspace(20.5, 70, 90),
            "weight": [1, 2, 3] * 30,
        }
    )


def run(line):
    return cli.main(line.split())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        answers().to_csv("data.csv", index=False)
        assert run(f"{FIT} --cluster town -o out") == 0
    return folder / "out"


@pytest.fixture(autouse=True)
def beside_a_model(results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers().to_csv("data.csv", index=False)
    ps.load(results / "model").save("model")


def test_fit_passes_its_cluster_to_the_report(results):
    page = (results / "report.html").read_text()
    assert "party: right vs left" in page and "30 clusters" in page


def test_a_fault_in_the_report_leaves_the_fit_whole(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ps.Scholar, "report", lambda *args, **more: 1 / 0)
    assert run(f"{FIT} -o out") == 1
    assert "The model and the tables in 'out' are whole" in capsys.readouterr().err
    assert ps.load("out/model").n_topics == 3 and len(pd.read_csv("out/documents.csv")) == 90
    assert not (tmp_path / "out/report.html").exists()


def test_effects_gives_the_librarys_tables(tmp_path, capsys):
    command = "effects model data.csv --formula party+age --cluster town --weights weight"
    result = ps.load("model").effects("party+age", answers(), "town", "weight", 0.9)
    for flags, expected in {
        "": result.table,
        "--contrast age 60 30.5": result.contrast("age", 60, 30.5),
        "--contrast party left right": result.contrast("party", "left", "right"),
        "--curve age --by party": result.curve("age", "party"),
        "--contrast party left right --at age=40": result.contrast(
            "party", "left", "right", {"age": 40}
        ),
        "--contrast party left right --along age": result.contrast(
            "party", "left", "right", along="age"
        ),
        "--test": result.test(),
    }.items():
        assert run(f"{command} {flags} --level 0.9 -o e.csv --overwrite") == 0
        pd.testing.assert_frame_equal(pd.read_csv("e.csv"), expected, check_dtype=False)
    assert run(f"{command} --level 0.9 -o e.tex") == 0
    assert (tmp_path / "e.tex").read_text() == ps.to_latex(result.table)
    assert run(command) == 0
    assert f"{result.table['estimate'][0]:.4g}" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
def test_scales_codes_and_outcomes_have_flags(capsys):
    fit, data = ps.load("model"), answers().assign(code=["x", "y", "y", None, None] * 18)
    data.to_csv("data.csv", index=False)
    for flags, expected in {
        "--formula party --scale theta": fit.effects("party", data, scale="theta").table,
        "--formula party --coded code": fit.effects("party", data, coded="code").table,
        "--outcome age --formula party": fit.outcome_effects("age", "party", data),
    }.items():
        assert run(f"effects model data.csv {flags} -o e.csv --overwrite") == 0
        pd.testing.assert_frame_equal(pd.read_csv("e.csv"), expected, check_dtype=False)
        assert f"Scale: {expected.attrs['scale']}." in capsys.readouterr().err
    assert run("apply model data.csv --scale tokens -o s.csv") == 0
    assert pd.read_csv("s.csv").iloc[:, 2:].to_numpy() == pytest.approx(fit.shares(data), abs=1e-6)


def test_the_printed_table_says_its_scale_and_the_first_releases_can_be_had(capsys):
    fit = ps.load("model")
    for flags, shares, by in [
        ("", fit.shares(answers()), "typical"),
        ("--scale theta --ranking weight", fit.shares(answers(), scale="theta"), "weight"),
    ]:
        assert run(f"{FIT} {flags} -o out --overwrite") == 0
        printed, words = capsys.readouterr().out, " ".join(fit.topics(by=by)["word"][:10])
        assert f"{shares.iloc[:, 0].mean():.1%}  {words}" in printed
        assert ("Scale: theta" if flags else "Scale: share of tokens") in printed


def test_report_quotes_documents_only_when_it_is_given_them(tmp_path):
    assert run("report model -o r.html --title Towns") == 0
    bare = (tmp_path / "r.html").read_text()
    assert run("report model data.csv --formula age -o r.html --overwrite") == 0
    full = (tmp_path / "r.html").read_text()
    assert "Towns" in bare and "age: per 10" in full
    assert any(text[:60] in full for text in answers()["text"])
    assert not any(text[:60] in bare for text in answers()["text"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --cluster city -o out", "'city'"),
        ("effects model data.csv --formula s(age)", "Add --curve or --contrast"),
        ("effects model data.csv --formula age --by party", "--by needs --curve"),
        ("effects model data.csv --formula age -o e.xlsx", ".csv or .tex"),
        ("effects model data.csv --formula age -o data.csv --overwrite", "replace the input"),
        ("report model --cluster town -o r.html", "Name their FILE"),
        ("report model data.csv --weights wait -o r.html", "'wait'"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(line, message, tmp_path, capsys):
    assert run(line) == 2
    assert message in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "model"}


def test_missing_codes_may_be_for_one_column(tmp_path):
    answers().assign(age=[3, 30, 40] * 30).to_csv("data.csv", index=False)
    assert run(f"{FIT} --missing age=3 --missing=-99 -o out") == 0
    assert "In the column age, “3” meant a missing value" in Path("out/report.html").read_text(
        "utf-8"
    )
    # The saved model applies them, and only to that column.
    fit, frame = ps.load("out/model"), pd.read_csv("data.csv")
    assert [fit.effects(name, frame, cluster=False).n_documents for name in ("age", "weight")] == [
        60,
        90,
    ]
    answers().drop(columns="age").to_csv("new.csv", index=False)
    assert run("apply out/model new.csv -o scores.csv") == 0


@pytest.mark.parametrize(
    "line",
    [
        "effects model data.csv --formula ~party --coded paper/topics.csv -o paper/topics.csv",
        "publish model data.csv --names paper/topics.csv -o paper",
        "publish model paper -o paper/again",
        "wording model paper --contrast party left right -o paper/a.docx",
        "fit data.csv --stop-words paper/topics.csv -o paper",
    ],
)
def test_overwrite_spares_a_commands_own_input(line, capsys):
    Path("paper").mkdir()
    kept = {
        "topics.csv": "mine",
        "a.txt": "one",
        "b.txt": "two",
        "files.txt": f"{HEADING}\ntopics.csv",
    }
    for name, content in kept.items():
        Path("paper", name).write_text(content)
    assert run(f"{line} --overwrite") == 2 and "would replace" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in Path("paper").iterdir()} == kept


def test_overwrite_keeps_permissions_and_resume_finds_no_old_table(results, monkeypatch):
    def modes():
        return [path.stat().st_mode & 0o777 for path in Path("out").rglob("*.*")]

    shutil.copytree(results, "out")
    for path in Path("out").rglob("*.*"):
        path.chmod(0o600)
    before, old = modes(), Path("out/topics.csv").read_bytes()
    assert run(f"{FIT} --seed 1 -o out --overwrite") == 0 and modes() == before
    save = ps.Scholar.save

    def stopped_after_saving(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ps.Scholar, "save", stopped_after_saving)
        assert run(f"{FIT} -o out --overwrite") == 130
    assert run(f"{FIT} -o out --resume") == 0 and Path("out/topics.csv").read_bytes() == old
