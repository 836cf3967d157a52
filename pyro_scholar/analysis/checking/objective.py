"""A fit's objective, as a table."""

from dataclasses import replace

import pandas as pd

from pyro_scholar.analysis.fitted import Fitted, blank_batch
from pyro_scholar.core.objective import list_terms


def objective(fit: Fitted) -> pd.DataFrame:
    """What training minimised: each `term`, its `kind`, its `weight` and the `setting` behind that.

    The kinds are "latent", "observed" and "factor" for sites, and "dropout", "batch norm",
    "annealing", "decay" and "bound" for what acts beside them. The loss is the model's own ELBO if
    it has only sites, each at a weight of 1.
    """
    pair, schema = fit.state_.pair, fit.schema_
    batch = replace(blank_batch(fit), progress=0.5)
    with pair.isolated(), pair.weigh(schema.recipe, batch):
        model = pair.read(batch)[0]
    return list_terms(model, pair.modules, schema.recipe, schema.n_documents)
