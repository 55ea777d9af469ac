"""Weighing trials by the evidence for them, and cross-validating that weighing.

`totals` is always [trial, fold]: what each fold adds to a trial's mean score. `shares` is each fold's share of the
queries' weight. `evidence` is a logarithm of a weight.
"""

import math

import numpy as np

_COLDEST = 1e-7
# About this share of a query's variance between trials is a slope. The rest is roughness, which averaging removes.
_SLOPE_SHARE = 0.6


def standard_errors(differences: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of the means of paired differences, which are given as totals by fold."""
    residuals = differences - differences.sum(-1, keepdims=True) * shares
    return np.sqrt(np.sum(residuals**2, axis=-1) * len(shares) / max(len(shares) - 1, 1))


def exceeds(one: np.ndarray, other: np.ndarray, shares: np.ndarray, errors: float) -> bool:
    """Whether one row of totals beats another by more than so many standard errors."""
    return bool((one - other).sum() > errors * standard_errors(one - other, shares) + 1e-12)


def fit_temperature(totals: np.ndarray, shares: np.ndarray) -> float:
    """The gain that makes a trial weigh e times as much, from trials that are spread as the prior is.

    On a quadratic hill with a noisy slope, the best shrinkage comes from the noise's variance over the hill's
    curvature. The curvature shows in how far the trials' scores spread beyond that noise.
    """
    noise = float(np.mean(standard_errors(totals - totals.mean(0), shares) ** 2))
    signal = max(float(totals.sum(1).var()) - noise, noise / 4)
    return max(_SLOPE_SHARE * noise * math.sqrt(2 / signal), _COLDEST) if signal else _COLDEST


def trial_weights(evidence: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 over the first axis."""
    weights = np.exp(evidence - evidence.max(0))
    return weights / weights.sum(0)


def tempering(evidence: np.ndarray, least: float) -> float:
    """The largest factor on the evidence, up to 1, that spreads the weights over at least `least` trials."""
    factors = 0.8 ** np.arange(80)
    enough = 1 / np.sum(trial_weights(evidence[:, None] * factors) ** 2, axis=0) >= least
    return float(factors[enough.argmax() if enough.any() else -1])


def optimism(totals: np.ndarray, evidence: np.ndarray, temperature: float) -> np.ndarray:
    """What each fold gains from having a say: its total under the weights of all folds, less that under the others'."""
    return np.sum(
        (trial_weights(evidence[:, None]) - trial_weights(evidence[:, None] - totals / temperature)) * totals, axis=0
    )


def log_normal(points: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The log density of a normal distribution, but for a constant."""
    root = np.linalg.cholesky(covariance)
    return -0.5 * np.sum(((points - mean) @ np.linalg.inv(root).T) ** 2, axis=1) - np.log(root.diagonal()).sum()
