"""Guides that were copied from the first release import these. See `pyro_scholar.variational`."""

from typing import Any

from pyro_scholar.parts.schema import Schema
from pyro_scholar.variational import Encoding, LabelRegressions, encoders

__all__ = ["Encoding", "make_encoder"]


def make_encoder(schema: Schema) -> Any:
    wanted = schema.outcomes and schema.recipe.label_regressions
    return encoders.make_encoder(schema, LabelRegressions(schema) if wanted else None)
