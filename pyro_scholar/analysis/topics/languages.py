"""Whether the topics of a mixed corpus are only its languages."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from pyro_scholar.data.text.languages import guess_languages

MINORITY = 0.1  # of the documents, which must be in other languages than the commonest
PURE = 0.95
FEWEST = 10  # documents of a topic whose language is known


def language_doubts(texts: Sequence[str], theta: Callable[[], np.ndarray]) -> list[str]:
    """`theta` gives the texts' own. It is called only for a corpus of several languages."""
    totals = (languages := pd.Series(guess_languages(texts), dtype=object)).value_counts()
    if len(totals) < 2 or totals.iloc[1] < MINORITY * totals.sum():
        return []
    table = pd.crosstab(theta().argmax(axis=1), languages)
    sizes = table.sum(axis=1)
    pure = table[(sizes >= FEWEST) & (table.max(axis=1) >= PURE * sizes)]
    if pure.to_numpy().sum() < sizes.sum() / 2:
        return []
    owners = pure.idxmax(axis=1)
    parts = (
        f"{', '.join(map(str, owners.index[owners == name]))} in {str(name).title()}"
        for name in owners.unique()
    )
    return [
        f"These topics hold one language each: {'; '.join(parts)}. To find subjects across "
        "languages, give a multilingual model as embeddings, and fit fewer topics or merge them."
    ]
