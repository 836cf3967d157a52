import ast
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
SOURCE = ("pyro_scholar", "models", "guides")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The files of a wheel that was built from the source distribution."""
    folder = tmp_path_factory.mktemp("build")
    with tarfile.open(next(SdistBuilder(str(ROOT)).build(directory=str(folder)))) as sdist:
        sdist.extractall(folder / "source", filter="data")
    (source,) = (folder / "source").iterdir()
    with zipfile.ZipFile(next(WheelBuilder(str(source)).build(directory=str(folder)))) as wheel:
        wheel.extractall(folder / "installed")
    return folder / "installed"


def files_in(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in paths if "__pycache__" not in path.parts}


def absolute_imports():
    for path in (path for name in SOURCE for path in (ROOT / name).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_wheel_holds_models_and_guides_inside_the_package_only(installed):
    assert [path.name for path in installed.iterdir() if not path.suffix] == ["pyro_scholar"]
    assert files_in(installed / "pyro_scholar") == files_in(ROOT / "pyro_scholar") | {
        kind / path for kind in ("models", "guides") for path in files_in(ROOT / kind)
    }


def test_the_wheel_runs_without_the_checkout(installed, tmp_path):
    # With -S, nothing that is installed can be imported, and so neither can the checkout.
    command = [sys.executable, "-SB", "-m", "pyro_scholar", "new", "mine.py"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": installed}, check=True)
    assert (tmp_path / "mine.py").read_text() == (ROOT / "models/scholar.py").read_text()


def test_every_dependency_is_pinned_within_its_range():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for wanted in map(Requirement, PROJECT["dependencies"]):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier


def test_every_import_is_declared():
    extras = PROJECT["optional-dependencies"]
    wanted = [*PROJECT["dependencies"], *extras["chinese"], *extras["embeddings"]]
    wanted.append("polars")  # only for those who ask for its frames, and so have it
    declared = {canonicalize_name(Requirement(text).name) for text in wanted}
    imported = {name.partition(".")[0] for name in absolute_imports()}
    owners = packages_distributions()
    assert not {
        name
        for name in imported - sys.stdlib_module_names - {"pyro_scholar"}
        if declared.isdisjoint(map(canonicalize_name, owners.get(name, [name])))
    }


def test_the_library_imports_no_particular_model_or_guide():
    # lint-imports knows these two folders only by their places in the checkout.
    definitions = ("pyro_scholar.models", "pyro_scholar.guides")
    assert [name for name in absolute_imports() if name.startswith(definitions)] == []


def test_the_import_contracts_catch_violations(tmp_path):
    for name in SOURCE:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    violations = {
        "pyro_scholar.data.wrong": "pyro_scholar.parts",
        "pyro_scholar.inference.wrong": "pyro_scholar.families",
        "pyro_scholar.parts.wrong": "pyro_scholar",
        "models.wrong": "pyro_scholar.analysis",
        "guides.wrong": "pyro_scholar.variational.encoders",
    }
    for module, target in violations.items():
        (tmp_path / f"{module.replace('.', '/')}.py").write_text(f"import {target}\n")
    command = Path(sys.executable).with_name("lint-imports")
    done = subprocess.run([command], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 1
    assert [module for module in violations if f"{module} ->" not in done.stdout] == []
