"""Fit topics to the State of the Union addresses.

The addresses come with the package, cut into passages. Topics vary with the
president's party and with the year. The results are those that `fit` writes.
"""

from argparse import ArgumentParser, Namespace

import pyro_scholar as ps
from pyro_scholar.cli import outputs


def configure(parser: ArgumentParser) -> None:
    outputs.add_output(parser, "DIR", "the folder for the results (default: demo)", "demo")


def run(args: Namespace) -> None:
    outputs.check_folder(args)
    from pyro_scholar.datasets import state_of_the_union

    fit = ps.Scholar(n_topics=20, prevalence="party + s(year)")
    outputs.fit_and_write(fit, state_of_the_union(), args)
