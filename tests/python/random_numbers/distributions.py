"""Whether samples could come from a distribution. Each bound is passed by chance less than once in a million times."""

import math

import numpy as np

COUNT = 40_000
_erf = np.vectorize(math.erf)


def normal(x):
    return 0.5 + 0.5 * _erf(x / math.sqrt(2))


def truncated_normal(x):
    return (normal(x) - normal(-2)) / (normal(2) - normal(-2))


def assert_follows(samples, cdf):
    """Kolmogorov and Smirnov's test, and that neighbours are not correlated."""
    quantiles = cdf(samples.astype(np.float64).ravel())
    count = len(quantiles)
    assert quantiles.min() >= 0 and quantiles.max() <= 1
    assert np.abs(np.sort(quantiles) - (np.arange(count) + 0.5) / count).max() < 2.7 / math.sqrt(count)
    assert_unrelated(quantiles[1:], quantiles[:-1])


def assert_unrelated(a, b):
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 5 / math.sqrt(a.size)


def assert_frequencies(classes, weights):
    chances = np.array(weights) / np.sum(weights)
    counts = np.bincount(classes.astype(np.int64).ravel(), minlength=len(chances))
    assert len(counts) == len(chances)
    assert (np.abs(counts - classes.size * chances) <= 5.5 * np.sqrt(classes.size * chances * (1 - chances))).all()
