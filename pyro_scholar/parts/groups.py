"""Groups within groups, such as presidents within parties."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from pyro_scholar.data.batch import Batch
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.errors import InputError, model_option
from pyro_scholar.parts.roles import wording_start
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.terms import ADVICE


def nest(schema: Schema, groups: Any) -> nn.ModuleList:
    """A `Tier` for each column of groups, from the outermost to the innermost."""
    names = [groups] if isinstance(groups, str) else groups
    if not isinstance(names, list | tuple) or not names or {type(n) for n in names} != {str}:
        example = model_option("groups", '["party", "president"]')
        problem = "Name the columns of groups, outermost first: "
        raise InputError(problem, example, f", not {groups!r:.60}.")
    covariates = schema.covariates("(1|" + "/".join(f"`{name}`" for name in names) + ")")
    if len(covariates.design.terms) < len(names):
        raise InputError(f"A column is named twice in groups={names!r}.")
    return nn.ModuleList(Tier(schema, covariates, depth, name) for depth, name in enumerate(names))


class Tier(nn.Module):
    """The groups at one depth. Class 1 of one school is not class 1 of another.

    Attributes:
        parents: For each group, its position in the tier above. The first tier's are all 0.
        by_topic, by_word: The `infer` of a site with a row for each group: its axes and its start.
    """

    def __init__(self, schema: Schema, covariates: Covariates, depth: int, name: str) -> None:
        super().__init__()
        self.covariates, self.depth, self.name = covariates, depth, name
        terms: list[Any] = covariates.design.terms
        term = terms[depth]
        schema.reserve(f"the wording of {name!r}", 2 * term.width * schema.n_words, ADVICE)
        above = terms[depth - 1].factors[0].combinations if depth else [[]]
        places = {tuple(codes): place for place, codes in enumerate(above)}
        parents = [places[tuple(codes[:-1])] for codes in term.factors[0].combinations]
        self.parents = nn.Buffer(torch.tensor(parents), persistent=False)
        self.by_topic = {"axes": {"level": term.names, "topic": range(schema.n_topics)}}
        self.by_word = {
            "axes": {"level": term.names, "word": schema.vocabulary},
            "start": wording_start(schema, covariates, term),
        }

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each document's group, and (documents x 1) whether training saw that group."""
        rows = batch[self.covariates][self.depth]
        return rows.columns[:, 0], rows.value > 0
