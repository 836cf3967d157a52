"""Prevalence and topic words that drift by random walks over unevenly spaced times.

In each walk, x_t ~ Normal(x_before, spread sqrt(gap)), and the spread is learned. Gaps are shares
of the whole span, so a spread is the size of the drift from the first time to the last.

    mean_t     K          what is talked about
    wording_t  V          the language that all topics share
    drift_t    K x V      each topic's own words; at only `n_times` times, as it is large

    r      ~ Normal(mean_t, scale)
    theta  = softmax(r)
    words  ~ Categorical(softmax(d + wording_t + theta (B + drift_t))), once for each token

Between two times a walk is interpolated. A later time gets the forecast: the last values, and a
prior on r that widens with the time since.

The paper leaves evolving topics to future work. Blei and Lafferty (2006) have even steps, fixed
spreads, and topics that mix after the softmax.
"""

from typing import Any

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import Tensor, nn

from pyro_scholar import parts


class Dynamic(PyroModule):
    def __init__(
        self, schema: parts.Schema, time: Any = None, n_times: int = 8, labels: Any = None
    ) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.topics = parts.Topics(schema)
        self.time, self.vocabulary = time, schema.vocabulary
        self.fine, self.coarse = parts.Timeline(schema, time), parts.Timeline(schema, time, n_times)
        size = 2 * len(self.coarse.names) * schema.n_topics * schema.n_words
        schema.reserve("the topics' drift", size, "Lower n_times, n_topics or max_words.")
        self.prior_weight = parts.PriorWeight(schema)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()
        topic, word = range(len(self.prior_scale)), self.vocabulary
        with self.prior_weight(batch):
            means, spread = self.walk("prevalence", self.fine, topic=topic)
        wordings, _ = self.walk("content", self.fine, self.fine.wording_start, word=word)
        drifts, _ = self.walk("interactions", self.coarse, topic=topic, word=word)

        with batch.plate:
            when = self.fine(batch)  # documents x times
            variance = self.prior_scale**2 + self.fine.beyond(batch) * spread[..., None] ** 2
            r = pyro.sample(
                "r", dist.Normal(when @ parts.as_matrix(means), variance.sqrt()).to_event(1)
            )
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            theta_when = self.coarse(batch)[:, :, None] * theta[..., None, :]
            drift = theta_when.flatten(-2) @ parts.as_matrix(drifts.flatten(-3, -2))
            eta = self.background + when @ parts.as_matrix(wordings) + theta @ topics + drift
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)

    def walk(
        self, role: str, times: parts.Timeline, start: Tensor | None = None, **axes: Any
    ) -> tuple[Tensor, Tensor]:
        """Sample a spread, and then a walk with these axes at each time."""
        site = f"{role}.{self.time}"
        spread = pyro.sample(f"{site}.spread", dist.HalfNormal(times.gaps.new_ones(())))
        prior = parts.RandomWalk(spread, times.gaps, [len(axis) for axis in axes.values()])
        infer = {"axes": {"level": times.names, **axes}, "start": start}
        return pyro.sample(site, prior, infer=infer), spread
