"""A plate diagram, read off one run of the model."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer.inspect import generate_graph_specification, get_model_relations, render_graph
from pyro.ops.provenance import ProvenanceTensor

from pyro_scholar.analysis.fitted import Fitted, blank_batch
from pyro_scholar.core.sites import PLATE
from pyro_scholar.data.batch import Batch, map_arrays
from pyro_scholar.data.metadata.covariates import Column, Covariates, Embeddings
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.parts.schema import Schema

if TYPE_CHECKING:
    import graphviz

COLUMN = "\0"  # begins the name of a metadata column's stand-in site, as no real site's does


def diagram(fit: Fitted) -> graphviz.Digraph:
    """The model's sites, what each depends on, and its plates.

    Observed sites are grey, deterministic ones dashed, and metadata columns are boxes. A notebook
    shows the result, and `.render(outfile="model.png")` draws it; both need Graphviz's `dot`.

    Arrows follow torch operations, so a dependence that passes through NumPy or `.item()` is
    missed. Weights with no prior are not shown.
    """
    import graphviz

    relations = _relations(fit)
    parents, kinds = relations["sample_sample"], relations["sample_dist"]
    # Graphviz reads a colon in a node's name as a port, so names go only into labels.
    ids = {name: f"site{number}" for number, name in enumerate(parents)}
    observed = [name for name in relations["observed"] if kinds[name] != "Deterministic"]
    plates = relations["plate_sample"]
    renamed = {
        "sample_sample": {ids[n]: [ids[parent] for parent in parents[n]] for n in ids},
        "sample_dist": {ids[name]: kinds[name] for name in ids},
        "plate_sample": {plate: [ids[n] for n in names] for plate, names in plates.items()},
        "observed": [ids[name] for name in observed if name in ids],
    }
    graph = render_graph(generate_graph_specification(renamed))
    for name, node in ids.items():
        text = graphviz.escape(name.removeprefix(COLUMN).replace("&", "&amp;"))
        if name.startswith(COLUMN):
            graph.node(node, graphviz.nohtml(text), shape="box")
        else:
            below = "" if kinds[name] == "Deterministic" else rf"\n~ {kinds[name]}"
            graph.node(node, graphviz.nohtml(text + below))
    return graph


def _relations(fit: Fitted) -> dict[str, Any]:
    """Pyro's own account of the model, with a site for each metadata column that it reads."""
    batch, columns = _mark_columns(blank_batch(fit).dense(), fit.schema_)

    def story() -> None:
        for name in columns:
            pyro.sample(name, dist.Normal(0.0, 1.0), obs=torch.zeros(()))
        with poutine.block(hide_types=["param"]):
            fit.model_(batch)

    with fit.state_.pair.isolated():
        relations: dict[str, Any] = get_model_relations(story, include_deterministic=True)
    parents = relations["sample_sample"]
    for name in columns:
        if any(name in names for names in parents.values()):
            relations["plate_sample"][PLATE].append(name)
        else:  # only the guide reads it
            del parents[name]
    return relations


def _mark_columns(batch: Batch, schema: Schema) -> tuple[Batch, list[str]]:
    """Make every tensor of metadata carry the names of its columns into what is made from it."""
    marked, seen = dict(batch.columns), {}

    def mark(arrays: Any, names: list[str]) -> Any:
        sites = dict.fromkeys(COLUMN + name for name in names)
        seen.update(sites)
        return map_arrays(partial(ProvenanceTensor, provenance=frozenset(sites)), arrays)

    for key, column in schema.columns.items():
        if isinstance(column, Embeddings):
            marked[key] = mark(marked[key], [column.source])
        elif isinstance(column, Column):
            marked[key] = mark(marked[key], column.design.columns)
        elif isinstance(column, Covariates):
            terms = zip(marked[key], column.design.terms, strict=True)
            marked[key] = tuple(mark(rows, Design([term]).columns) for rows, term in terms)
    return replace(batch, columns=marked), list(seen)
