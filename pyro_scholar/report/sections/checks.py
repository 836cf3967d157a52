"""The page's sections on labels and diagnostics."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyro_scholar.analysis import metrics, views
from pyro_scholar.analysis.account import without_names
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.labels.explanations import topic_labels
from pyro_scholar.analysis.labels.metrics import check_columns
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.data.batch import sample_rows
from pyro_scholar.errors import listing
from pyro_scholar.report import charts
from pyro_scholar.report.evidence import Evidence, noting

MAX_MEASURED = 2_000  # documents, since each is run through the model some forty times
MEASURES = {
    "completion_perplexity": ("Completion perplexity", "Of half a document, given the other half"),
    "perplexity_bound": ("Perplexity bound", "From the ELBO; lower is better"),
    "npmi": ("Coherence", "NPMI of each topic’s top ten words by weight, from −1 to 1"),
    "npmi_used": ("Coherence of used topics", "The same, without those that are barely used"),
    "diversity": ("Diversity", "The share of those words that are distinct"),
    "sparsity": ("Sparsity", "The share of topic weights that are zero"),
}
LABEL_MEASURES = {
    "accuracy": ("Accuracy", "the share of documents that are predicted rightly"),
    "macro_f1": ("Macro F1", "precision and recall together, as a mean over levels; 1 is best"),
    "micro_f1": ("Micro F1", "precision and recall together, over all tags; 1 is best"),
    "auc": ("Area under the ROC curve", "the share of pairs put in order; 0.5 is chance"),
    "calibration_error": ("Calibration error", "the gap between stated and observed chances"),
    "rmse": ("Root mean squared error", "in its own units; lower is better"),
    "mae": ("Mean absolute error", "in its own units or steps; lower is better"),
    "r2": ("Variance explained", "R², which is 0 for always guessing the mean"),
    "coverage_90": ("Coverage of 90% intervals", "the share of values inside; 0.9 is right"),
    "concordance": ("Concordance", "the share of pairs put in order; 0.5 is chance"),
    "log_loss": ("Log loss", "minus the log chance or density of the truth; lower is better"),
}
LEFT_OUT = {
    "empty": "are empty",
    "no_known_words": "have no word of the vocabulary",
    "missing_covariate": "lack a covariate",
}


def label_section(fit: Fitted, evidence: Evidence | None) -> dict[str, Any]:
    notes: list[str] = []
    shown = []
    for name, outcome in fit.schema_.outcomes.items():
        with noting(notes, f"chart of {name!r}"):
            table = topic_labels(fit, evidence and evidence.counted, name)
            values = table["estimate"].to_numpy().reshape(fit.schema_.n_topics, -1)
            label: dict[str, Any] = {"name": name, "levels": outcome.levels}
            if len(outcome.levels) > 2:
                best = topics.top_indices(values, 3)
                order = np.lexsort((-values.max(axis=1), best[:, 0]))
                label["likeliest"] = [
                    (k, [(outcome.levels[i], values[k, i]) for i in best[k]]) for k in order
                ]
            else:
                last, margin = values[:, -1], 0.1 * np.ptp(values)
                scale = charts.Scale(last.min() - margin, last.max() + margin)
                scale = charts.Scale(0, 1, charts.percent) if outcome.levels else scale
                label["rows"] = [(k, last[k], scale(last[k])) for k in np.argsort(-last)]
                label |= {"ticks": scale.ticks(), "centre": scale(last.mean())}
            shown.append(label)
    return {"labels": shown, "notes": notes}


def diagnostic_section(fit: Fitted, evidence: Evidence | None) -> dict[str, Any]:
    section: dict[str, Any] = {"losses": [], "notes": []}
    if not fit.history_.empty:
        history = views.smoothed_history(fit).iloc[:, :8]
        section["losses"] = [(name, charts.line(v.index, v)) for name, v in history.items()]
    if topic_count := fit.state_.topic_count:
        section["topic_count"] = topic_count
        section["topic_count_chart"] = charts.counts(topic_count.table)
    if evidence is None:
        return section
    documents = evidence.documents
    section["left_out"] = [
        (len(ids), reason, views.shorten(listing(ids, 5), 300))
        for status, reason in LEFT_OUT.items()
        if len(ids := documents.corpus.ids[documents.status == status])
    ]
    section["not_read"] = without_names(documents.corpus.account).left_out
    section["unknown_share"] = documents.unknown_share
    with noting(section["notes"], "measures"):
        found = metrics.topic_measures(fit, documents.data.matrix)
        unseen = np.flatnonzero(~evidence.is_seen)
        unseen = unseen[sample_rows(len(unseen), MAX_MEASURED)]
        section["n_unseen"] = len(unseen)
        if len(unseen):
            check_columns(fit, documents.corpus.metadata)
            is_measured = np.isin(np.arange(len(documents.rows)), unseen)
            found |= metrics.predictive_measures(fit, documents.keep(is_measured))
        section["measures"] = [(*MEASURES[key], found.pop(key)) for key in MEASURES if key in found]
        for key, value in found.items():
            label, _, measure = key.rpartition(".")
            name, meaning = LABEL_MEASURES[measure]
            section["measures"].append((name, f"Of {label}: {meaning}", value))
    return section
