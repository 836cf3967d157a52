"""Run notebooks, each in a fresh kernel and an empty folder. --refresh stores their outputs."""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

SECONDS_PER_CELL = 600
# Pyro imports tqdm, which asks for ipywidgets in a notebook. No progress bar is drawn here.
QUIET = {"PYTHONWARNINGS": "ignore:IProgress not found"}


def execute(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:
        NotebookClient(
            notebook,
            timeout=SECONDS_PER_CELL,
            # Timings, and where a stream happened to be cut, would differ at every refresh.
            record_timing=False,
            coalesce_streams=True,
            # Sockets in the private folder, so that the kernel opens no port.
            config=Config(KernelManager={"transport": "ipc", "ip": f"{folder}/kernel"}),
        ).execute(cwd=folder, env=os.environ | QUIET)
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def stderr_of(notebook: nbformat.NotebookNode) -> str:
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return "".join(output.text for output in outputs if output.get("name") == "stderr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--refresh", action="store_true", help="rewrite the files")
    arguments = parser.parse_args()
    for path in arguments.notebooks:
        print(path.name, flush=True)
        notebook = execute(path)
        if noise := stderr_of(notebook):
            print(noise, file=sys.stderr)
            # A warning may depend on the CPU, so it fails no check. Stored, it would show a path.
            if arguments.refresh:
                sys.exit(f"{path.name} wrote to stderr, so its outputs were not stored.")
        if arguments.refresh:
            nbformat.write(notebook, path)


if __name__ == "__main__":
    main()
