"""Where a whole job's time goes: all 50,000 IMDB reviews, K=50, in CPU seconds on one thread.

python benchmarks/job.py DATA_FOLDER
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import torch

import pyro_scholar as ps
from pyro_scholar.fitting import build, run


def timed(name, function):
    def call(*args, **kwargs):
        began = time.process_time() + sum(os.times()[2:4])
        result = function(*args, **kwargs)
        print(f"{name}: {time.process_time() + sum(os.times()[2:4]) - began:.2f}", flush=True)
        return result

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER", help="see benchmarks/README.md")
    folder = parser.parse_args().data
    torch.set_num_threads(1)
    timed("--help", subprocess.check_output)([sys.executable, "-m", "pyro_scholar", "--help"])
    imports = "import pyro_scholar.estimator"
    timed("Imports", subprocess.check_output)([sys.executable, "-c", imports])
    corpus = timed("Reading", ps.Corpus.read)(folder / "imdb.csv.gz")
    stages = {
        "Tokenising and counting": (build.Vectorizer, "fit"),
        "Start values": (build, "start_topics"),
        "Training": (run, "optimise"),
    }
    with ExitStack() as patches:
        for name, (owner, key) in stages.items():
            patches.enter_context(mock.patch.object(owner, key, timed(name, getattr(owner, key))))
        fit = ps.Scholar(50, verbose=False).fit(corpus)
    with tempfile.TemporaryDirectory() as name:
        timed("Saving", fit.save)(Path(name, "model"))
        documents = timed("Scoring", fit.documents)()
        timed("Writing documents.csv", ps.to_csv)(documents, Path(name, "documents.csv"))
        timed("Report", fit.report)(Path(name, "report.html"))


if __name__ == "__main__":
    main()
