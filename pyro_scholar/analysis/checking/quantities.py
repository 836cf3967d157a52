"""What every summary of a posterior shares: its sites, their axes, and its draws."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from pyro_scholar.analysis.fitted import Documents, Fitted, blank_batch, to_score
from pyro_scholar.analysis.state import FitState
from pyro_scholar.core.memory import free_memory
from pyro_scholar.core.sites import Sites, is_deterministic, is_latent, is_per_document
from pyro_scholar.data.metadata.columns import has_column
from pyro_scholar.errors import InputError, Option, listing, warn
from pyro_scholar.inference.sampling import Noise, joint_draws

SMALL = 5000  # numbers in a site that is drawn and kept though nobody asked for it
MAX_KEPT = 2**23  # numbers in all of the draws that are kept

# Apart from the fit, so that no copy or pickle of it holds them.
_KEPT: WeakKeyDictionary[FitState, tuple[Any, dict[str, np.ndarray]]] = WeakKeyDictionary()


def check_recipe(fit: Fitted) -> None:
    """Whatever reports a posterior starts here."""
    if fit.state_.updates:
        raise InputError(
            "An updated fit keeps only the best values that its earlier documents gave, so it has "
            "no posterior to report. Join the corpora with Corpus.join, and fit them together."
        )
    if not fit.schema_.recipe.is_exact:
        raise InputError(
            "This fit's recipe is made for topics and predictions. It shrinks the latents, so they "
            "have no posterior to report. Test a covariate with `effects`, or fit again with ",
            Option("recipe", "exact"),
            ".",
        )
    if fit.verdict_.moving:
        warn(f"These had not stopped moving: {listing(fit.verdict_.moving)}. Allow more steps.")


def warn_if_unchecked(fit: Fitted) -> None:
    """For the intervals of global latents."""
    if fit.verdict_.withheld:
        warn(fit.verdict_.withheld)
    elif fit.verdict_.sampler is None:
        warn(
            "This fit's latents were not sampled, so these numbers are the guide's, and a learned "
            "scale can be far off with a narrow interval. To report them, fit again in one "
            "process, with the exact recipe's own steps and draws."
        )


def has_words(site: Any, n_words: int) -> bool:
    axes = site["infer"].get("axes")
    return "word" in axes if axes else n_words in site["value"].shape


def sites_of(model: Sites, per_document: bool) -> Sites:
    """The latent and deterministic sites, either inside the plate of documents or outside it."""
    found = {name: s for name, s in model.items() if is_latent(s) or is_deterministic(s)}
    return {name: s for name, s in found.items() if is_per_document(s) == per_document}


def choose(fit: Fitted, model: Sites, sites: Any, per_document: bool = False) -> list[str]:
    """By default, the global sites that lack a value for each word."""
    known, others = sites_of(model, False), sites_of(model, True)
    if sites is None:
        return [name for name, site in known.items() if not has_words(site, fit.schema_.n_words)]
    names = [sites] if isinstance(sites, str) or not np.iterable(sites) else list(sites)
    if not all(isinstance(name, str) for name in names):
        raise InputError(Option("sites"), f" must be a name or a list of them, not {sites!r:.60}.")
    known |= others if per_document else {}
    if unknown := [name for name in names if name not in known]:
        kind = "site" if per_document else "global site"
        problem = f"There is no {kind} {unknown[0]!r}. They are {listing(known, 30)}."
        if unknown[0] in others:
            problem += " Each document has its own: read it with latents."
        raise InputError(problem)
    return list(dict.fromkeys(names))


def axes_of(site: Any, n_topics: int) -> Mapping[str, Sequence[Any]]:
    """{name: positions} for each of a site's dimensions but that of the documents."""
    own = is_per_document(site)
    shape, axes = site["value"].shape[own:], site["infer"].get("axes") or {}
    if tuple(map(len, axes.values())) == shape:
        return axes
    if own and shape == (n_topics,):
        return {"topic": range(n_topics)}
    return {f"axis_{d}": range(n) for d, n in enumerate(shape)}


def reserve(what: str, n_bytes: int, *advice: object) -> None:
    """Refuse a result that would take more than half of the free memory."""
    if 2 * n_bytes > (free := free_memory()):
        problem = f"{what} need {n_bytes / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB is free. "
        raise InputError(problem, *advice)


def reserve_draws(n: int, sizes: Mapping[str, int]) -> None:
    advice = "Lower ", Option("n"), ", or name fewer or smaller sites in ", Option("sites"), "."
    reserve(f"{n:,} draws of {listing(sizes)}", n * sum(sizes.values()), *advice)


def global_draws(
    fit: Fitted, model: Sites, names: Sequence[str], n: int, seed: int
) -> dict[str, np.ndarray]:
    """Joint draws of global sites: the fit's own where it has them, and otherwise the guide's.

    Small ones are kept for the next call with this n and seed.
    """
    if not names:
        return {}
    reserve_draws(n, {name: model[name]["value"].nbytes for name in names})
    pair, batch, known = fit.state_.pair, blank_batch(fit), sites_of(model, False)
    with pair.isolated(), torch.no_grad():
        # One draw of every site shows whether someone has changed the weights since.
        first = Noise(1).run(pair, batch, known, range(1)).values()
        key = n, seed, [zlib.crc32(site["value"].numpy(force=True).tobytes()) for site in first]
        last, kept = _KEPT.get(fit.state_, (None, {}))
        kept = kept if key == last else {}
        found = dict(kept)
        if missing := [name for name in names if name not in kept]:
            small = _on_the_way(model, missing, n)
            noise = Noise(n, seed, given=fit.state_.draws)
            found |= joint_draws(pair, batch, {*missing, *small}, noise, known)
            kept = {name: found[name] for name in found if name in small or name in kept}
            _KEPT[fit.state_] = key, kept
        return {name: found[name].copy() if name in kept else found[name] for name in names}


def _on_the_way(model: Sites, names: Sequence[str], n: int) -> list[str]:
    """The small sites that a run passes on its way to these, or that follow at little cost."""
    known, left, room, small = sites_of(model, False), set(names), MAX_KEPT // n, []
    for name, site in model.items():
        if name in known and (size := site["value"].numel()) <= min(SMALL, room):
            small.append(name)
            room -= size
        elif not left:
            break
        left.discard(name)
    return small


def with_labels(fit: Fitted, data: Any, wordless: bool = True) -> Documents:
    """Documents that show the known values of each label whose column they have."""
    documents = to_score(fit, data, wordless)
    corpus = documents.corpus
    frame = corpus.metadata.set_axis(corpus.ids).iloc[documents.rows]
    present = [label for name, label in fit.schema_.outcomes.items() if has_column(frame, name)]
    columns = dict(documents.data.columns)
    for label in present:
        columns |= label.arrays(frame, observe=True)
    return replace(documents, data=replace(documents.data, columns=columns))
