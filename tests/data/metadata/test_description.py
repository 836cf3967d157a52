import json

import numpy as np
from planted import plant, quick

import pyro_scholar as ps
from pyro_scholar.families import Binomial, Weibull


def test_a_loaded_model_says_how_each_column_was_read(tmp_path):
    rows = np.arange(12)
    corpus = plant(12).corpus(
        party=["Whig", "whig", "Tory"] * 4,
        day=[f"{day}/03/2019" for day in range(10, 22)],
        size=rows % 5 + 1,
        ayes=rows % 2,
        voters=rows % 3 + 2,
        wait=rows + 0.5,
        open=rows < 3,
        unused=rows,
    )
    labels = {"ayes": Binomial("voters"), "wait": Weibull("open")}
    fit = quick(steps=1, prevalence="party + s(day) + log(size)", content="party", labels=labels)
    fit.fit(corpus).save(tmp_path)
    described = ps.load(tmp_path).schema_.describe_columns()
    assert json.loads(json.dumps(described)) == fit.schema_.describe_columns()
    assert len(described) == 7
    assert {entry.pop("column"): list(entry.values()) for entry in described} == {
        "party": ["covariate", "levels", ["Tory", "Whig"], "Tory", ["whig"]],
        "day": ["covariate", "date", ["2019-03-10", "2019-03-21"], "day first"],
        "size": ["covariate", "number", [1, 5]],
        "ayes": ["label", "count", "number", [0, 1]],
        "voters": ["given", "number", [2, 4]],
        "wait": ["label", "positive", "number", [0.5, 11.5]],
        "open": ["censoring", "flag"],
    }
