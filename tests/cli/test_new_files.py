"""What a saved model remembers of its command, and which new files that applies to."""

from argparse import Namespace

import numpy as np
import pandas as pd
import pytest

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.cli.inputs import read_for

ROWS = np.arange(40)
FRAME = pd.DataFrame(
    {
        "text": np.where(ROWS % 3, "army navy war café", "tax bank debt café"),
        "side": np.where(ROWS % 2, "a", "b"),
        "town": ROWS // 4,
        "age": np.where(ROWS == 5, 960, 20 + ROWS),
        "weight": 1.001 + ROWS % 7 / 10,
    }
)


def run(*words):
    return cli.main([str(word) for word in words])


def test_later_commands_use_the_flags_of_the_fit(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("first.csv", sep="^", decimal=",", encoding="cp1252", index=False)
    FRAME.mask(FRAME == 960).to_csv("plain.csv", index=False, float_format="%.5g")
    reading = ["--sep", "^", "--decimal", ",", "--encoding", "cp1252", "--missing", "age=960"]
    study = ["--cluster", "town", "--weights", "weight"]
    assert run("fit", "first.csv", "-k", 2, "--steps", 2, "-q", "-o", "out", *reading, *study) == 0

    def effects(file, *flags):
        capsys.readouterr()
        assert run("effects", "out/model", file, "--formula", "side + age", *flags) == 0
        return capsys.readouterr()

    remembered = effects("first.csv")
    assert remembered.out == effects("plain.csv", *study).out
    assert "--sep '^' --encoding cp1252 --decimal ," in remembered.err
    assert remembered.err.count("Read 40 rows") == 1
    assert remembered.out != effects("first.csv", "--no-cluster").out
    assert remembered.out != effects("first.csv", "--no-weights").out

    assert run("evaluate", "out/model", "first.csv") == 0
    assert "it is fitted again" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("first", "mark", "new", "expected"),
    [
        (";950|1.200", ",", ";950|1.200", 1200),
        (";950|1.200", ",", ",950|1.234", 1.234),
        (";1,5|1.200", ",", ";2|1.234", 1234),
        (";1,5|1.200", ",", ";0.5|1.234", 1.234),
        (",950|1.200", ",", ",950|1.200", 1200),
        (",950|1.200", ",", ",0.5|1.234", 1.234),
        (",1,234|2", ",", ",1,5|1.234", 1234),
        (",1,234|2", ",", ",2|1.234", None),
        (",950|1.200", ".", ";950|1.234", None),
        (",950|1.200", ".", ";1,5|1.234", 1234),
    ],
)
def test_a_saved_decimal_mark_misreads_no_file(tmp_path, first, mark, new, expected):
    """A file is given as its separator, and a cell of each of its two columns of numbers."""

    def write(name, form):
        x, y = form[1:].split("|")
        FRAME[["text"]].assign(x=x, y=y).to_csv(tmp_path / name, sep=form[0], index=False)
        return tmp_path / name

    fit = ps.Scholar(2, recipe=ps.Recipe(steps=1, start="random"), verbose=False)
    fit.fit(ps.Corpus.read(write("first.csv", first), decimal=mark))
    if expected is None:
        with pytest.raises(ps.InputError, match="decimal="):
            read_for(fit, write("new.csv", new), Namespace())
    else:
        assert read_for(fit, write("new.csv", new), Namespace()).metadata["y"][0] == expected


def test_a_faulty_table_is_not_read_as_lines_because_the_first_file_was(tmp_path):
    (tmp_path / "first.csv").write_text("\n".join(FRAME["text"]), encoding="utf-8")
    (tmp_path / "new.csv").write_text("text,n\narmy,1\nnavy,2,3\n")
    fit = ps.Scholar(2, recipe=ps.Recipe(steps=1), verbose=False)
    fit.fit(ps.Corpus.read(tmp_path / "first.csv", header=0))
    assert len(read_for(fit, tmp_path / "first.csv", Namespace())) == 40
    with pytest.raises(ps.InputError, match=r"Line 3 .* 3 fields"):
        read_for(fit, tmp_path / "new.csv", Namespace())
