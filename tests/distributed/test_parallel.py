"""Two gloo processes on loopback, with one corpus between them or a part each."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from parallel_worker import CORPUS, FIT, TRUTH
from scipy import sparse

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.data.batch import Dataset
from pyro_scholar.distributed.gradients import Share
from pyro_scholar.distributed.team import Team

WORKER = Path(__file__).with_name("parallel_worker.py")
WORDS = np.array([f"word{a}{b}" for a in "bcdfgh" for b in "bcdfghjkmn"])


def write_input(folder):
    """The last shard alone has the level "rare", the oldest author and an empty text."""
    rng = np.random.default_rng(0)
    table = CORPUS.metadata.assign(
        id=[f"d{number}" for number in rng.permutation(401)],
        age=rng.integers(20, 60, 401),
        text=[" ".join(WORDS.repeat(row)) for row in TRUTH.counts],
    )
    table.loc[399, "side"], table.loc[398, "age"], table.loc[397, "text"] = "rare", 75, ""
    table.loc[:200, "text"] += " votes votes"  # the stem is named by the whole corpus's commonest
    table.loc[201:280, "text"] += " voting"
    table.to_csv(folder / "whole.csv", index=False)
    for name in ("shards", "repeated", "spoilt", "lone"):
        (folder / name).mkdir()
        table[:90].to_csv(folder / name / "part-9.csv", index=False)
    table[90:170].to_csv(folder / "shards/part-10.csv", index=False)
    table[170:].to_csv(folder / "shards/part-11.csv", index=False)
    table[89:170].to_csv(folder / "repeated/part-10.csv", index=False)
    table[90:170].assign(side="new").to_csv(folder / "spoilt/part-10.csv", index=False)


def start(folder, *arguments, **variables):
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    variables["OMP_NUM_THREADS"] = "1"  # as torchrun sets it, so that jobs round alike
    return subprocess.Popen(
        [sys.executable, *arguments],
        env=os.environ
        | loopback
        | {"PYTHONPATH": os.pathsep.join(map(str, WORKER.parents[1:3]))}
        | variables,
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_input(folder := tmp_path_factory.mktemp("job"))
    return folder


@pytest.fixture(scope="module")
def survivor(folder):
    """As on two machines, where no launcher is there to stop the one when the other dies."""
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    jobs = [start(folder, WORKER, "die", RANK=r, TORCHELASTIC_RUN_ID="a", **place) for r in "01"]
    said = [job.communicate(timeout=300)[1] for job in jobs]
    return jobs[0].returncode, said[0]


@pytest.fixture(scope="module")
def ranks(folder, survivor):
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    job = start(folder, "-m", "torch.distributed.run", *options, WORKER, "work")
    said = job.communicate(timeout=300)[1]
    assert job.returncode == 0, said
    return [
        dict(np.load(folder / f"{rank}.npz")) | json.loads((folder / f"{rank}.json").read_text())
        for rank in (0, 1)
    ]


def test_gradients_of_uneven_shares_match_one_process(ranks):
    for rank in ranks:
        assert np.abs(rank["alone"]).max() > 10
        np.testing.assert_allclose(rank["together"], rank["alone"], rtol=1e-3, atol=0.05)


def test_replicas_stay_equal_and_learn(ranks):
    np.testing.assert_array_equal(ranks[0]["weights"], ranks[1]["weights"])
    assert np.corrcoef(ranks[0]["theta"].ravel(), TRUTH.theta.ravel())[0, 1] > 0.75


def test_a_process_stops_and_says_why_when_another_dies(survivor):
    status, said = survivor
    assert status == 2
    assert "Another process of this job has stopped" in said
    assert "Traceback" not in said


def test_a_killed_job_resumes_to_the_same_results(ranks, folder):
    assert "no checkpoint" not in ranks[0]["resumed"][1]
    for name in ("documents.csv", "topics.csv", "history.csv"):
        assert (folder / "resumed" / name).read_text() == (folder / "unbroken" / name).read_text()
    assert ranks[0]["again"][0] == 0
    assert "finished already" in ranks[0]["again"][1]


@pytest.mark.parametrize("name", ["unbroken", "one file"])
def test_only_the_first_process_speaks(ranks, name):
    status, said = ranks[0][name]
    assert (status, said.count("Topic  Share"), said.count("Saved the model")) == (0, 1, 1)
    assert ranks[1][name] == [0, ""]


def test_parts_give_the_vocabulary_levels_and_rows_of_the_whole(ranks, folder):
    assert cli.main(["fit", str(folder / "whole.csv"), *FIT, "-o", str(folder / "alone")]) == 0
    alone, together = (ps.load(folder / name / "model") for name in ("alone", "unbroken"))
    assert together.vocabulary_ == alone.vocabulary_
    assert "votes" in together.vocabulary_
    assert together.schema_.n_documents == alone.schema_.n_documents == 400
    np.testing.assert_allclose(together.schema_.background, alone.schema_.background)
    assert np.corrcoef(together.components_, alone.components_)[:4, 4:].max(axis=1).min() > 0.9

    corpus = ps.Corpus.read(folder / "whole.csv")
    expected = together.documents(corpus)
    for name in ("unbroken/documents.csv", "applied.csv"):
        written = pd.read_csv(folder / name)
        assert list(written["id"]) == list(corpus.ids)
        assert list(written["status"]) == ["ok"] * 397 + ["empty"] + ["ok"] * 3
        names = together.topic_names_
        np.testing.assert_allclose(written[names], expected[names], atol=1e-5)
    with pytest.raises(
        ps.InputError, match="trained to predict"
    ):  # also of the second process's part
        together.effects("y", corpus[250:390])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("repeated id", "'repeated/part-9.csv' and 'repeated/part-10.csv' both have the id"),
        ("bad cell", "'new'"),
        ("one shard", "for 2 processes"),
    ],
)
def test_a_fault_in_one_part_stops_every_process(ranks, folder, name, message):
    for status, said in (rank[name] for rank in ranks):
        assert status == 2
        assert message in said
    assert not list(folder.glob("never*"))


def test_uneven_parts_have_even_batches_and_their_true_weights():
    parts = [Dataset(sparse.csr_matrix((size, 5)), {}, None, 400) for size in (100, 300)]
    shares = [Share(Team(rank, 2), part, 64, 0) for rank, part in enumerate(parts)]
    assert [(len(next(each.rows)), each.weight) for each in shares] == [(32, 0.25), (32, 0.75)]
    with pytest.raises(ps.InputError, match="too small for 4 processes"):
        Share(Team(0, 4), parts[0], 7, 0)
