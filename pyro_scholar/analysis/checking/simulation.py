"""Draw a corpus from any model's story, with the latents that made it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from scipy import sparse
from torch import Tensor

from pyro_scholar.analysis.fitted import Fitted, count, encode, global_sites, read_corpus
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.core.sites import Sites, is_deterministic, is_latent, is_per_document
from pyro_scholar.data.batch import Batch, Dataset
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.data.text.vectorizer import Counts
from pyro_scholar.errors import InputError, listing, must_be, warn
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.words import BagOfWords


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated corpus and its truth.

    Attributes:
        corpus: The counts, the metadata that they were drawn for, and the simulated labels.
        latents: The true value of each site, by name. Those in the plate, such as `theta`, have
            a row for each document.
    """

    corpus: Corpus
    latents: dict[str, np.ndarray] = field(repr=False)


def simulate(
    fit: Fitted,
    data: Any = None,
    *,
    n_documents: int | None = None,
    length: Any = None,
    prior: bool = False,
    values: Mapping[str, Any] | None = None,
    random_state: int = 0,
) -> Simulation:
    """Run the model's story forwards. The result has a `corpus` and its true `latents`.

    An estimator that is not fitted can simulate too, from the prior: `data` then supplies the
    vocabulary, the background and the levels of the metadata.

    All documents share one value of each global latent. Weights with no prior, such as a label's
    network, stay as they are.

    Args:
        data: The documents whose metadata and lengths to use, or a DataFrame of metadata alone.
        n_documents: Draw this many of those rows, with replacement. By default each is used once.
        length: The number of tokens: one for all documents, or one for each.
        prior: Draw the global latents from their prior. By default they are the fitted ones.
        values: {site: value} for global sites to set. A latent whose prior depends on one of
            them is drawn afresh.
    """
    check_whole("random_state", random_state, 0)
    schema = fit.schema_
    corpus, dataset = _frame(fit, data, n_documents, length, random_state)
    fitted = global_sites(fit)[0]
    chosen = as_site_values(values or {}, fitted)
    with fit.state_.pair.isolated(random_state), torch.no_grad():
        with _Globals(chosen, {} if prior else fitted):
            first = run_model(fit.model_, dataset.batch([0]))
        warn_of_fixed_sites(first, schema)
        shared = {n: s["value"] for n, s in first.items() if n in fitted and _is_hidden(s)}
        traces = (redraw(fit.model_, batch, shared, schema) for batch in dataset.batches())
        counts, rows = gather(traces, schema)
    metadata = corpus.metadata.copy()
    for name, outcome in schema.outcomes.items():
        column = _spelled(metadata, name)
        metadata[column] = _own_values(outcome, rows.pop(outcome.key))
        if outcome.censored:  # a simulated value is known in full
            metadata[_spelled(metadata, outcome.censored)] = False
    for view in schema.views:
        metadata[_spelled(metadata, view.name)] = view.as_texts(rows.pop(view.key))
    if meaning := schema.meaning:
        metadata[_spelled(metadata, meaning.column.source)] = list(
            meaning.restore(rows.pop("meaning"))
        )
    words = Corpus.from_counts(counts, schema.vocabulary)
    return Simulation(
        replace(words, ids=corpus.ids, metadata=metadata, id_column=corpus.id_column),
        {name: value.detach().numpy().copy() for name, value in shared.items()} | rows,
    )


class Redraw(Messenger):
    """Hold some sites at given values, and draw the words and labels in place of observing them."""

    def __init__(self, values: Mapping[str, Tensor], schema: Schema) -> None:
        super().__init__()
        self.values, self.drawn = values, _drawn_sites(schema)

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] in self.values:
            msg["value"] = self.values[msg["name"]]
        elif msg["name"] in self.drawn:
            try:
                msg["value"] = _draw(msg["fn"], msg["value"])
            except (NotImplementedError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"The site {msg['name']!r} cannot be drawn. Its distribution needs a `sample` "
                    f"method, and finite parameters: if a wide prior overflows, set the global "
                    f"sites with values=. {error}"
                ) from error


def _draw(likelihood: Any, observed: Tensor) -> Tensor:
    """Pyro's own counts are drawn with one total for all documents, so these get their lengths."""
    if isinstance(likelihood, dist.DirichletMultinomial):
        probs = dist.Dirichlet(likelihood.concentration).sample()
    elif isinstance(likelihood, dist.Multinomial):
        probs = likelihood.probs
    else:
        return likelihood.sample()
    return BagOfWords(probs.log(), observed.sum(-1)).sample()


def run_model(model: Any, batch: Batch) -> Sites:
    nodes = poutine.trace(model).get_trace(batch).nodes
    return {n: s for n, s in nodes.items() if s["type"] == "sample" and not site_is_subsample(s)}


def redraw(model: Any, batch: Batch, shared: Mapping[str, Tensor], schema: Schema) -> Sites:
    with Redraw(shared, schema):
        return run_model(model, batch)


def gather(
    traces: Iterable[Sites], schema: Schema
) -> tuple[sparse.csr_matrix, dict[str, np.ndarray]]:
    """Join the batches' words as sparse counts, and their labels and latents by site."""
    counts: list[sparse.csr_matrix] = []
    rows: dict[str, list[np.ndarray]] = {}
    drawn = _drawn_sites(schema)
    for sites in traces:
        counts.append(sparse.csr_matrix(sites.pop("words")["value"].numpy()))
        for name, site in sites.items():
            # A recorded documents x words quantity, such as the logits, would be a dense corpus.
            wide = is_deterministic(site) and site["value"].shape[-1:] == (schema.n_words,)
            kept = name in drawn or name == "theta" or (_is_hidden(site) and not wide)
            if kept and is_per_document(site):
                rows.setdefault(name, []).append(site["value"].detach().numpy())
    return sparse.vstack(counts, "csr"), {n: np.concatenate(v) for n, v in rows.items()}


def warn_of_fixed_sites(sites: Sites, schema: Schema) -> None:
    observed = {n for n, site in sites.items() if is_per_document(site) and not _is_hidden(site)}
    if others := sorted(observed.difference(_drawn_sites(schema))):
        warn(
            f"The sites {listing(others)} are factors, or observe something other than words and "
            "labels. They are not drawn, and have no effect on what is."
        )


class _Globals(Messenger):
    """Set the chosen sites. Others keep their fitted value, unless that changed their prior."""

    def __init__(self, chosen: Mapping[str, Tensor], fitted: Sites) -> None:
        super().__init__()
        self.chosen, self.fitted = chosen, fitted

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] in self.chosen:
            msg["value"] = self.chosen[msg["name"]]
        elif is_latent(msg) and (site := self.fitted.get(msg["name"])):
            now, then = (s["fn"].log_prob(site["value"]) for s in (msg, site))
            if not self.chosen or torch.equal(now, then):
                msg["value"] = site["value"]


def _drawn_sites(schema: Schema) -> Collection[str]:
    labels, views = schema.outcomes.values(), schema.views
    return {
        "words",
        *(["meaning"] if schema.meaning else []),
        *(label.key for label in labels),
        *(view.key for view in views),
    }


def _is_hidden(site: Any) -> bool:
    return is_latent(site) or is_deterministic(site)


def _frame(fit: Fitted, data: Any, size: Any, length: Any, seed: int) -> tuple[Corpus, Dataset]:
    """The rows to simulate. Their counts say only how long each document is to be."""
    schema = fit.schema_
    if size is not None:
        check_whole("n_documents", size, 1)
    if data is None and fit.corpus_ is None and size:
        if not all(isinstance(column, Outcome) for column in schema.columns.values()):
            raise InputError("A saved model holds no metadata, so pass documents or a DataFrame.")
        data, size = pd.DataFrame(index=range(size)), None
    texts = fit.state_.origin.text_column or "text", "text"
    if isinstance(data, pd.DataFrame) and not any(has_column(data, name) for name in texts):
        typical = np.full(len(data), round(schema.mean_length))
        matrix = of_lengths(typical, schema.n_words)
        corpus = replace(
            Corpus.from_counts(matrix, None), ids=data.index.to_flat_index(), frame_index=data.index
        ).with_metadata(data)
        counts = Counts(matrix, np.full(len(data), "ok"), 0.0)
    else:
        corpus = read_corpus(fit, data)
        counts = count(fit, corpus)
    documents = encode(schema, corpus, counts)
    for outcome in schema.outcomes.values():
        if documents.lack_given(outcome).any():
            raise InputError(f"To draw {outcome.name!r}, every row needs {listing(outcome.given)}.")
    if not len(documents.rows):
        raise InputError("There are no documents with the model's covariates to simulate.")
    if lacking := len(corpus) - len(documents.rows):
        warn(f"{lacking:,} of {len(corpus):,} documents lack a covariate, and are left out.")
    corpus, dataset = corpus[documents.rows], documents.data
    if size is not None:
        rows = np.random.default_rng(seed).integers(len(corpus), size=size)
        corpus = replace(corpus[rows], ids=pd.RangeIndex(size), id_column=None)
        dataset = dataset.take(rows)
    lengths = dataset.matrix.sum(axis=1).A1 if length is None else np.asarray(length)
    whole = lengths.dtype.kind in "iuf" and ((lengths >= 0) & (lengths == lengths.round())).all()
    if not whole or lengths.shape not in ((), (len(corpus),)) or lengths.max() > 2**24:
        each = f"one for each of the {len(corpus):,} documents"
        raise must_be("length", f"a whole number from 0 to {2**24:,}, or {each}", length)
    matrix = of_lengths(np.broadcast_to(lengths, len(corpus)), schema.n_words)
    return corpus, replace(dataset, matrix=matrix)


def of_lengths(lengths: np.ndarray, n_words: int) -> sparse.csr_matrix:
    matrix = sparse.csr_matrix(lengths.astype(np.int32)[:, None])
    matrix.resize(len(lengths), n_words)
    return matrix


def as_site_values(values: Mapping[str, Any], sites: Sites) -> dict[str, Tensor]:
    known, chosen = [name for name, site in sites.items() if _is_hidden(site)], {}
    for name, value in values.items():
        if name not in known:
            raise InputError(f"There is no global site {name!r}. Set any of {listing(known, 30)}.")
        site, prior = sites[name], sites[name]["fn"]
        try:
            given = value.detach() if isinstance(value, Tensor) else np.array(value, float)
            chosen[name] = torch.as_tensor(given).to(site["value"]).expand_as(site["value"])
        except (RuntimeError, TypeError, ValueError):
            raise InputError(
                f"The value of {name!r} must be numbers of the shape {tuple(site['value'].shape)}."
            ) from None
        if not (chosen[name].isfinite().all() and prior.support.check(chosen[name]).all()):
            raise InputError(f"The value of {name!r} must be finite and in {prior.support}.")
    return chosen


def _spelled(frame: pd.DataFrame, name: str) -> Any:
    return find_column(frame, name).name if has_column(frame, name) else name


def _own_values(outcome: Outcome, values: np.ndarray) -> Any:
    if outcome.kind == "set":
        return [[outcome.levels[i] for i in np.flatnonzero(row)] for row in values]
    if outcome.kind == "ordered":
        return pd.Categorical.from_codes(values.astype(int), pd.Index(outcome.levels), ordered=True)
    if outcome.kind == "level":
        return pd.Series(outcome.levels).array[values.astype(int)]
    return values.astype(int) if outcome.kind == "count" else outcome.to_units(values.astype(float))
