"""The README and the manual: their examples run, and their links lead somewhere."""

import json
import re
import runpy
import shlex
import textwrap
from dataclasses import fields
from pathlib import Path

import networkx
import pytest

import pyro_scholar as ps
from pyro_scholar import cli
from pyro_scholar.fitting.run import Run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GENERATE = runpy.run_path(ROOT / "docs/generate.py")


def examples(page):
    """A block that cannot run, as for want of a download, is marked `py`."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def prose(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix != ".ipynb":
        return text
    cells = json.loads(text)["cells"]
    return "".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def scripts():
    return {page.stem: "\n".join(examples(page)) for page in PAGES if examples(page)}


@pytest.fixture(scope="module")
def speeches():
    """A few passages of each president, cut to their first words."""
    corpus = ps.datasets.state_of_the_union()[::16]
    return corpus.metadata.assign(text=[text[:250] for text in corpus.texts])


@pytest.fixture
def briefly(speeches, tmp_path, monkeypatch):
    """Fits and figures are cut short, since other tests judge their quality."""
    monkeypatch.chdir(tmp_path)
    speeches.to_csv("speeches.csv", index=False)
    corpus = ps.Corpus.from_frame(speeches)
    monkeypatch.setattr(ps.datasets, "state_of_the_union", lambda: corpus)
    monkeypatch.setattr(ps.Recipe, "count_steps", lambda recipe, n_documents: 4)
    batches = Run.batches
    monkeypatch.setattr(Run, "batches", lambda run, n: batches(run, min(n, 4)))
    monkeypatch.setattr("pyro_scholar.analysis.checking.latents.DRAWS", 8)
    monkeypatch.setattr("pyro_scholar.analysis.topics.topic_count.TRIED", (3,))
    monkeypatch.setattr("pyro_scholar.analysis.fitted.MANY_DRAWS", 4)
    monkeypatch.setattr("pyro_scholar.fitting.anchors.BATCHES", 4)
    monkeypatch.setattr("pyro_scholar.report.paper._figure", lambda draw: {})


@pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
@pytest.mark.parametrize("page", scripts())
def test_examples_run(page, briefly):
    """In order, as one script."""
    Path("example.py").write_text(scripts()[page], encoding="utf-8")
    assert runpy.run_path("example.py")["ps"] is ps


@pytest.mark.parametrize("page", ["analyse", "write-a-model"])
def test_the_commands_of_a_path_run(page, briefly):
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    lines = re.findall(r"^pyro-scholar (.*)", text, re.M)
    assert [cli.main(shlex.split(line)) for line in lines] == [0, 0, 0]


def test_the_reference_is_what_the_code_now_says():
    """If this fails, run `make docs`."""
    for path, text in GENERATE["pages"]().items():
        assert path.read_text(encoding="utf-8") == text


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md", *ROOT.glob("tutorials/*.*[db]")],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"[\w`]\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page_and_shows_the_real_model():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert all(f"docs/{page.name}" in readme for page in PAGES[1:])
    (story,) = re.findall(r"^```py\n(.*?)^```", readme, re.M | re.S)
    assert textwrap.indent(story, "    ") in (ROOT / "models/unsupervised.py").read_text("utf-8")


def test_the_graph_of_imports_is_the_real_one():
    package, graph = ROOT / "pyro_scholar", networkx.DiGraph()
    for path in [*package.rglob("*.py"), *ROOT.glob("models/*.py"), *ROOT.glob("guides/*.py")]:
        inside = path.relative_to(package if package in path.parents else ROOT)
        layer = inside.parts[0].removesuffix(".py")
        if not layer.startswith("_"):
            lines = re.findall(
                r"^ *from pyro_scholar(?:\.| import )(\w+(?:, \w+)*)", path.read_text("utf-8"), re.M
            )
            names = {name for line in lines for name in line.split(", ")} - {layer}
            graph.add_edges_from((layer, name) for name in names if any(package.glob(name + "*")))
    drawn = re.findall(r"(\w+) --> (.*)", (ROOT / "docs/architecture.md").read_text("utf-8"))
    edges = {(layer, name) for layer, names in drawn for name in names.split(" & ")}
    assert set(networkx.transitive_reduction(graph).edges) == edges


def test_every_setting_of_a_recipe_is_explained():
    explained = re.findall(r"^ +(\w[\w, ]*):", ps.Recipe.__doc__, re.M)
    assert {field.name for field in fields(ps.Recipe)} <= set(", ".join(explained).split(", "))
