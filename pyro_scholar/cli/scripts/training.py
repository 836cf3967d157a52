"""The scripts' flags as a fit of the built-in model, with the paper's recipe."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from typing import Any

from pyro_scholar.cli.scripts.coding import Coding
from pyro_scholar.cli.scripts.splits import Split
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.estimator import Scholar, as_estimator
from pyro_scholar.fitting import definitions
from pyro_scholar.parts.priors import Deviations
from pyro_scholar.parts.schema import Schema


def train(
    args: Namespace, split: Split, codings: dict[str, Coding], policies: dict[str, Any]
) -> Scholar:
    """Fit a model that loads as the built-in one. `codings` holds a formula's terms, by role."""
    # A schema keeps one design for each spelling, and two roles may keep other levels of a column.
    spellings = {"prevalence": "~ {}", "label_covariates": "({})"}
    formulas: dict[str, Any] = {
        role: spellings.get(role, "{}").format(coding.formula) for role, coding in codings.items()
    }
    strengths = {
        "topics": args.l1_topics,
        "content": args.l1_topic_covars if "content" in codings else 0,
        "interactions": args.l1_interactions if "interactions" in codings else 0,
    }
    builtin: Any = definitions.find("model", "scholar")

    class AsScripts(builtin):
        """Sets the designs, which are saved, and the priors' widths, which only training uses."""

        def __init__(self, schema: Schema, **options: Any) -> None:
            for role, coding in codings.items():
                design = Design(coding.terms, schema.missing, schema.unseen)
                schema.remember(f"formula {formulas[role]}", design.to_json)
            super().__init__(schema, **options)
            for module in self.modules():
                if isinstance(module, Deviations) and module.sparsity:
                    module.scale = module.scale / strengths[module.site.partition(".")[0]]
            # The penalty is in each document's loss, and is on weights in the columns' own units.
            precision = 2 * args.l2_prior_covars * schema.n_documents
            for position, term in enumerate(self.prevalence.terms):
                unit = float(codings["prevalence"].scales[position][0])
                term.scale = (term.scale**-2 + precision / unit**2).rsqrt()

    recipe = Recipe.paper(
        epochs=args.epochs,
        batch_size=args.batch_size,
        learning_rate=args.rate,
        network_learning_rate=args.rate,
        betas=(args.beta1, 0.999),
        alpha=args.alpha,
        hidden_size=args.emb_dim or 300,
    )
    estimator = Scholar(
        args.n_topics,
        labels={args.labels: "categorical"} if args.labels else None,
        sparsity={role: "laplace" for role in strengths if strengths[role]} or None,
        background=not args.no_bg,
        word_vectors=args.w2v,
        model=AsScripts,
        recipe=recipe,
        random_state=args.seed,
        device="cpu" if args.device is None else f"cuda:{args.device}",
        **formulas | policies,
    )
    state = estimator.fit(split.corpus).state_
    origin = replace(state.origin, model=definitions.describe("model", builtin))
    return as_estimator(replace(state, origin=origin))
