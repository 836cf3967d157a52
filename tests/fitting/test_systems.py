"""Users' files, other processes, and what can be imitated of other systems."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.cli import console
from pyro_scholar.core import files, memory
from pyro_scholar.fitting.identity import contents
from pyro_scholar.inference import checkpoint

TRUTH = plant(40)
FIT = ["fit", "data.csv", "-k", "2", "--steps", "4", "-q", "-o", "out"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = np.array([f"word{a}{b}" for a in "abcdef" for b in "abcdefghij"])
    pd.DataFrame({"text": [" ".join(words.repeat(row)) for row in TRUTH.counts]}).to_csv("data.csv")
    (tmp_path / "out/model").mkdir(parents=True)
    return tmp_path / "out"


def test_saving_touches_only_what_a_model_owns(tmp_path):
    mine = ["weights-mybert.safetensors", "weights-0123456789ab.safetensors", ".notes.partial"]
    for name in mine:
        (tmp_path / name).write_text("mine")
    for seed in (0, 1):
        quick(steps=1, random_state=seed).fit(TRUTH.corpus()).save(tmp_path)
    assert [(tmp_path / name).read_text() for name in mine] == ["mine"] * 3
    assert len(list(tmp_path.iterdir())) == 5


@pytest.mark.parametrize("name", ["model/model.json", "checkpoint.safetensors"])
def test_even_overwrite_spares_a_file_that_only_has_our_name(folder, name, capsys):
    (folder / name).write_text('{"format": "layers-model"}')
    assert cli.main([*FIT, "--overwrite"]) == 2 and Path(name).name in capsys.readouterr().err
    assert (folder / name).read_text() == '{"format": "layers-model"}'


def test_a_search_spares_a_table_that_is_not_its_own(folder, capsys):
    (folder / "runs.csv").write_text("mine")
    assert cli.main(["search", "data.csv", "-k", "2", "-o", "out"]) == 2
    assert "in the way" in capsys.readouterr().err and (folder / "runs.csv").read_text() == "mine"


def test_a_second_command_may_not_write_the_same_folder(folder, monkeypatch, capsys):
    statuses, fit = [], ps.Scholar.fit

    def with_a_rival(*arguments, **options):
        statuses.append(cli.main([*FIT, "--overwrite"]))
        return fit(*arguments, **options)

    monkeypatch.setattr(ps.Scholar, "fit", with_a_rival)
    assert (cli.main(FIT), statuses) == (0, [2])
    assert "Another command is writing 'out'" in capsys.readouterr().err
    assert not list(folder.rglob(".*"))


def test_a_killed_writers_file_is_removed_and_a_living_ones_is_not(tmp_path):
    code = "with replacing(Path(sys.argv[1])) as f: f.write(b'x'); f.flush(); os._exit(9)"
    imports = "import os, sys; from pathlib import Path; from pyro_scholar.core.files import *\n"
    subprocess.run([sys.executable, "-c", imports + code, tmp_path / "a"], check=False)
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]
    with files.replacing(tmp_path / "b") as file:
        file.write(b"living")
        file.flush()
        files.write_atomically(tmp_path / "c", b"")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "c"]


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    files.write_atomically(path := tmp_path / "a", b"old")
    path.chmod(0o640)
    files.write_atomically(path, b"new")
    with pytest.raises(ZeroDivisionError), files.superseding([path]):
        1 / path.exists()
    assert path.read_bytes() == b"new"
    with files.superseding([path]):
        pass
    assert not list(tmp_path.iterdir())
    files.write_atomically(path, b"newer")
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_missing_drive_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "lexists", lambda path: False)
    with pytest.raises(ps.InputError, match=r"Cannot write in .*results"):
        files.check_writable(tmp_path / "results")


def test_a_pipe_that_was_closed_on_windows_ends_nothing(tmp_path, monkeypatch):
    tries = []

    class Closed(io.TextIOWrapper):
        def write(self, text):
            tries.append(text)
            raise OSError(errno.EINVAL, "Invalid argument")

    with Closed((tmp_path / "pipe").open("wb")) as stream:
        monkeypatch.setattr(sys, "stdout", stream)
        with console.forgiving_streams():
            print("topics", end="")
    assert "topics" in tries


def test_a_mistyped_formula_leaves_a_searchs_tables(folder):
    table = pd.read_csv("data.csv").assign(side=["a", "b"] * 20)
    table.to_csv("data.csv")
    search = ["search", *FIT[1:], "--seeds", "2", "--formula"]
    assert cli.main([*search, "side"]) == 0
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    assert cli.main([*search, "sied"]) == 2 and folder / "run_effects.csv" in before
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before


def test_scores_stay_out_of_a_folder_of_answers(folder, capsys):
    (folder / "coded.csv").write_text("mine")
    assert cli.main(["score", "tasks", "out", "-o", "out", "--overwrite"]) == 2
    assert "outside it" in capsys.readouterr().err


def test_a_checkpoint_that_cannot_be_written_is_named_and_the_fit_goes_on(tmp_path, monkeypatch):
    def too_large(descriptor):
        raise OSError(errno.EFBIG, "File too large")

    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    monkeypatch.setattr(os, "fsync", too_large)
    with pytest.warns(ps.ScholarWarning, match=r"checkpoint '.*progress': File too large"):
        fit = quick(steps=3).fit(TRUTH.corpus(), checkpoint=tmp_path / "progress")
    assert len(fit.history_) == 3
    with pytest.raises(OSError, match=r"too large: '.*weights-"):
        fit.save(tmp_path)


def test_resume_finishes_a_fit_that_was_stopped_in_its_report(folder, monkeypatch, capsys):
    assert cli.main(FIT) == 0
    whole = {name: (folder / name).read_bytes() for name in ("report.html", "documents.csv")}
    for name in whole:
        (folder / name).unlink()
    (folder / "topics.csv").write_text("edited")
    monkeypatch.setattr(ps.Scholar, "fit", None)
    assert cli.main([*FIT, "--resume", "--seed", "1"]) == 2
    assert "pyro-scholar report" in capsys.readouterr().err
    assert cli.main([*FIT, "--resume"]) == 0
    assert {name: (folder / name).read_bytes() for name in whole} == whole
    assert (folder / "topics.csv").read_text() == "edited"


@on_linux
def test_a_resumed_fit_does_not_keep_its_checkpoint_mapped(tmp_path, monkeypatch):
    """Windows could not replace it."""
    path, mapped, restore = tmp_path / "progress", [], checkpoint.Checkpoint.restore

    def looking(*arguments):
        history = restore(*arguments)
        mapped.append((len(history) > 0, str(path) in Path("/proc/self/maps").read_text()))
        return history

    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "restore", looking)
    for _ in range(2):
        quick(steps=3).fit(TRUTH.corpus(), checkpoint=path)
    assert mapped == [(False, False), (True, False)]


def test_a_folder_that_denies_writes_is_tried_once(tmp_path, monkeypatch):
    tries = []

    def deny(path, *arguments):
        tries.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(Path, "open", deny)
    with pytest.raises(ps.InputError, match="Access is denied"):
        files.check_writable(tmp_path)
    assert len(tries) == 1


def test_an_address_in_upper_case_is_no_part_of_an_identity():
    class Thing:
        __slots__ = ()

        def __repr__(self):
            return f"<Thing at 0x{id(self):016X}ABC>"

    first, second = Thing(), Thing()
    assert contents(first) == contents(second) == "<Thing>"


def test_a_torch_without_distributed_can_fit(monkeypatch):
    for name in ("is_torchelastic_launched", "is_initialized", "get_rank", "ReduceOp"):
        monkeypatch.delattr(torch.distributed, name)
    monkeypatch.setattr(torch.distributed, "is_available", lambda: False)
    assert len(quick(steps=2).fit(TRUTH.corpus()).history_) == 2


@on_linux
def test_free_memory_heeds_ulimit(monkeypatch):
    import resource

    limit = memory.psutil.Process().memory_info().vms + 2**27
    limits = {resource.RLIMIT_AS: limit, resource.RLIMIT_DATA: resource.RLIM_INFINITY}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limits[kind],) * 2)
    assert memory.free_memory() == pytest.approx(2**27, rel=0.2)


@pytest.mark.parametrize(
    ("own", "place", "limit", "used"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/docker/abc", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_fit_heeds_a_containers_limit(tmp_path, monkeypatch, own, place, limit, used):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "memory").mkdir()
    written = {"own": f"1:cpu:/\n{own}\n", "job/step/memory.max": "max\n"}
    written |= {f"{place}/{limit}": "5000\n", f"{place}/memory.stat": f"file 900\n{used} 4000\n"}
    for name, text in written.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    assert memory.free_memory() == 1000
    with pytest.raises(ps.InputError, match="GiB is free"):
        quick(steps=1).fit(TRUTH.corpus())
