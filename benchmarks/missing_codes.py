"""How often a real value is refused as a code for a missing one, and how often a code is found.

python benchmarks/missing_codes.py
"""

import numpy as np

from pyro_scholar.data.metadata.missing_codes import find_codes, tails_of

COLUMNS = 500  # of each kind and size
SIZES = (30, 100, 341, 3000)
RNG = np.random.default_rng(0)


def between(low, high):
    """A scale, so that the largest values of different columns fall near different codes."""
    return np.exp(RNG.uniform(np.log(low), np.log(high)))


def geometric(n, mean):
    return RNG.geometric(1 / (1 + mean), n) - 1


REAL = {
    "incomes": lambda n: RNG.lognormal(np.log(between(10, 50_000)), between(0.5, 2), n).round(),
    "Pareto counts": lambda n: np.floor(RNG.pareto(between(0.7, 3), n) * between(1, 30)),
    "Poisson counts": lambda n: RNG.poisson(between(0.2, 90), n),
    "overdispersed counts": lambda n: RNG.negative_binomial(0.5, 1 / (1 + between(0.5, 200)), n),
    "counts, mostly zero": lambda n: geometric(n, between(1, 30)) * (RNG.random(n) < 0.15),
    "prices that end in 9": lambda n: np.ceil(RNG.lognormal(np.log(between(1, 30)), 1, n)) * 10 - 1,
    "ages": lambda n: (18 + RNG.gamma(4, 7, n)).round(),
    "years": lambda n: 2024 - geometric(n, between(2, 60)),
    "changes": lambda n: (RNG.standard_t(3, n) * between(0.5, 30)).round(),
    "profits": lambda n: (RNG.normal(2, 1, n) * between(1, 30)).round(),
    "percentages": lambda n: (100 * RNG.beta(between(0.5, 5), between(0.5, 5), n)).round(),
}
CODED = {
    "1 to 7": (lambda n: RNG.integers(1, 8, n), (-99, -9, -1, 9, 98, 999)),
    "0 or 1": (lambda n: RNG.integers(0, 2, n), (-9, 9)),
    "0 to 100": (lambda n: RNG.integers(0, 101, n), (-9, 999)),
    "ages to 80": (lambda n: RNG.integers(18, 81, n), (-1, 99, 999)),
    "years": (lambda n: RNG.integers(1990, 2025, n), (-99, 9999)),
    "normal": (lambda n: RNG.normal(size=n), (-9, 99)),
    "incomes": (lambda n: RNG.lognormal(10.5, 0.8, n).round(), (-9, 9_999_999)),
}


def refusals(draw, size):
    """The shares of columns that are refused in training, and else in a quarter as many rows."""
    trained = scored = 0
    for _ in range(COLUMNS):
        train, test = np.split(draw(size + size // 4).astype(float), [size])
        if find_codes(train):
            trained += 1
        elif find_codes(test, tails_of(train)):
            scored += 1
    return np.array([trained, scored]) / COLUMNS


def found(draw, code, size, rows):
    columns = (np.r_[draw(size - rows), [code] * rows].astype(float) for _ in range(COLUMNS // 10))
    return np.mean([find_codes(column) == [code] for column in columns])


if __name__ == "__main__":
    print(f"Real columns refused, in training and in scoring, with {SIZES} rows")
    shares = np.array([[refusals(draw, size) for size in SIZES] for draw in REAL.values()])
    for name, row in zip(REAL, shares, strict=True):
        print(f"{name:22}", *(f"{trained:5.1%} {scored:5.1%} |" for trained, scored in row))
    print("All: {:.2%} in training, {:.2%} in scoring".format(*shares.mean(axis=(0, 1))))
    print("\nCodes found in 1, 10 and 113 of 341 rows, and in 3 of 30")
    for name, (draw, codes) in CODED.items():
        for code in codes:
            cases = (341, 1), (341, 10), (341, 113), (30, 3)
            print(f"{name:12}{code:9}", *(f"{found(draw, code, *case):5.0%}" for case in cases))
