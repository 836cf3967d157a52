"""The README and the manual: their examples run, and their links lead somewhere."""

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
from pyro_scholar.analysis.topics import topic_count

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def scripts():
    return {page.stem: "\n".join(examples(page)) for page in PAGES if examples(page)}


@pytest.fixture(scope="module")
def speeches():
    corpus = ps.datasets.state_of_the_union()[::8]
    return corpus.metadata.assign(text=list(corpus.texts))


@pytest.mark.filterwarnings("ignore::pyro_scholar.ScholarWarning")
@pytest.mark.parametrize("page", scripts())
def test_examples_run(page, speeches, tmp_path, monkeypatch):
    """In order, as one script. Fits are cut short, since other tests judge their quality."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ps.Recipe, "count_steps", lambda recipe, n_documents: 4)
    monkeypatch.setattr(topic_count, "TRIED", (3,))
    speeches.to_csv("speeches.csv", index=False)
    Path("example.py").write_text(scripts()[page], encoding="utf-8")
    assert runpy.run_path("example.py")["ps"] is ps


def test_the_manuals_commands_run(speeches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ps.Recipe, "count_steps", lambda recipe, n_documents: 4)
    monkeypatch.setattr(topic_count, "TRIED", (3,))
    for name in ("speeches", "new", "test"):
        speeches[::3].to_csv(f"{name}.csv", index=False)
    manual = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    commands = "fit|apply|evaluate|effects|report|search|new"
    lines = re.findall(rf"^pyro-scholar ((?:{commands}) .*)", manual, re.M)
    assert len(lines) >= 10
    for line in lines:
        Path("scores.csv").unlink(missing_ok=True)  # two examples write it
        # Other processes would not be cut short.
        briefly = " --seeds 1 --n-jobs 1" * line.startswith("search")
        assert cli.main(shlex.split(line + briefly)) == 0, line


@pytest.mark.parametrize("page", [*PAGES, ROOT / "benchmarks/README.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page_and_shows_the_real_model():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert all(f"docs/{page.name}" in readme for page in PAGES[1:])
    (story,) = re.findall(r'^```python title="not run"\n(.*?)^```', readme, re.M | re.S)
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


def test_every_setting_of_a_recipe_is_in_the_manual():
    page = (ROOT / "docs/training.md").read_text(encoding="utf-8")
    assert [field.name for field in fields(ps.Recipe) if f"`{field.name}`" not in page] == []
