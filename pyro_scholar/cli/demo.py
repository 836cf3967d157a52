"""Fit topics to the State of the Union addresses.

The addresses come with the package, cut into passages. Topics vary with the
president's party and with the year. The results are those that `fit` writes.
"""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace

import pyro_scholar as ps
from pyro_scholar.cli import console, outputs

PREVALENCE, CLUSTER = "party + s(year)", "president"
# Five early parties each had a few years to themselves, so their effects cannot be told from the
# curve of time, which then swings. The findings take those parties as one.
FORMULA, MAJOR = "major_party + s(year)", ["Democratic", "Republican"]


def configure(parser: ArgumentParser) -> None:
    outputs.add_output(parser, "DIR", "the folder for the results (default: demo)", "demo")
    parser.set_defaults(scale=None, ranking=None)


def run(args: Namespace) -> int:
    outputs.check_folder(args)
    from pyro_scholar.datasets import state_of_the_union

    corpus = state_of_the_union()
    party = corpus.metadata["party"]
    major_party = party.where(party.isin(MAJOR), "Other")
    corpus = corpus.with_metadata(corpus.metadata.assign(major_party=major_party))
    fit = ps.Scholar(n_topics=20, prevalence=PREVALENCE, cluster=CLUSTER)
    outputs.fit_and_write(fit, corpus, args)
    if console.is_leader():
        # The notes are about bands, which only the report shows.
        with warnings.catch_warnings(action="ignore", category=ps.ScholarWarning):
            _print_findings(fit)
    return outputs.write_report(fit, args, effects=FORMULA, title="The State of the Union")


def _print_findings(fit: ps.Scholar) -> None:
    words = fit.topics(3).groupby("topic")["word"].agg(" ".join)
    found = fit.effects(FORMULA)
    party = found.contrast("major_party", "Republican", "Democratic")
    print(
        "\nParty: Republican minus Democratic at the same date, in points of the share of tokens,"
        "\nwith 95% intervals. "
        f"{(party['p_adjusted'] < 0.05).sum()} of {len(party)} topics differ (adjusted p < 0.05,"
        "\nclustered by president). The clearest:"
    )
    for row in party.nsmallest(3, "p_value").to_dict("records"):
        estimate, lower, upper = (100 * row[name] for name in ("estimate", "lower", "upper"))
        interval = f"({lower:+.1f} to {upper:+.1f})"
        print(f"{row['topic']:5}  {estimate:+5.1f} {interval}  {words[row['topic']]}")
    curve = found.curve("year")
    shares = curve.pivot(index="year", columns="topic", values="estimate")
    print("\nTime: the topics whose shares change most, from their lowest to their peak.")
    changing = shares[(shares.max() - shares.min()).nlargest(4).index]
    for topic, year in changing.idxmax().sort_values().items():
        low, high = shares[topic].min(), shares[topic].max()
        print(f"{topic:5}  {low:5.1%} to {high:5.1%} in {year:.0f}  {words[topic]}")
