"""The position-based click model: a click needs the position to be examined and the document to attract."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Prior standard deviations of the exponent in 1 / position ** exponent, and of one position's log departure from it.
_EXPONENT_SPREAD = 0.3
_DEPARTURE_SPREAD = 0.1
# Clicks fall with position partly because better documents rank higher. This share is assumed to be attention.
_SHARE_FROM_ATTENTION = 0.7


@dataclass(frozen=True)
class Cells:
    """Impressions and clicks of each query-document pair at each position (from 1) where it was shown."""

    pair: Integers
    position: Integers
    impressions: Floats
    clicks: Floats

    def by_pair(self, values: Floats) -> Floats:
        return np.bincount(self.pair, values).astype(np.float64)

    def clicks_of_moved_pairs(self) -> float:
        """The clicks that tell position from relevance: those on pairs seen at several positions."""
        return float(self.by_pair(self.clicks)[np.bincount(self.pair) > 1].sum())


def power_law(exponent: float, positions: int) -> Floats:
    return np.arange(1.0, positions + 1) ** -exponent


def _assumed_exponent(cells: Cells) -> float:
    clicks, shown = np.bincount(cells.position, cells.clicks), np.bincount(cells.position, cells.impressions)
    clicked = np.flatnonzero(clicks)
    if len(clicked) < 2:
        return 1.0
    rates = clicks[clicked] / shown[clicked]
    slope = np.polyfit(np.log(clicked), np.log(rates), 1, w=np.sqrt(clicks[clicked]))[0]
    return float(np.clip(-slope * _SHARE_FROM_ATTENTION, 0, 1.5))


def estimate_examination(cells: Cells) -> Floats:
    """How often each position is examined, relative to the first.

    Given a pair's total clicks, how they divide among its positions depends on examination alone, so relevance
    drops out of this likelihood. Where no pair moves, the prior is the answer.
    """
    positions = int(cells.position.max())
    log_position = np.log(np.arange(1.0, positions + 1))
    assumed = _assumed_exponent(cells)
    totals = cells.by_pair(cells.clicks)
    telling = ((np.bincount(cells.pair) > 1) & (totals > 0))[cells.pair]
    if not telling.any():
        return power_law(assumed, positions)
    kept, pair = np.unique(cells.pair[telling], return_inverse=True)
    totals, slot, shown = totals[kept], cells.position[telling] - 1, cells.impressions[telling]
    observed = np.bincount(slot, cells.clicks[telling], positions)

    def log_examination(standard: Floats) -> Floats:
        return -(assumed + _EXPONENT_SPREAD * standard[0]) * log_position + _DEPARTURE_SPREAD * standard[1:]

    def loss(standard: Floats) -> tuple[float, Floats]:
        logs = log_examination(standard)
        exposure = shown * np.exp(logs)[slot]
        pair_exposure = np.bincount(pair, exposure)
        excess = np.bincount(slot, exposure * (totals / pair_exposure)[pair], positions) - observed
        gradient = np.append(-_EXPONENT_SPREAD * excess @ log_position, _DEPARTURE_SPREAD * excess)
        return float(totals @ np.log(pair_exposure) - observed @ logs + standard @ standard / 2), gradient + standard

    fit = minimize(loss, np.zeros(positions + 1), jac=True, method="L-BFGS-B", bounds=[(-30, 30)] * (positions + 1))
    logs = log_examination(fit.x)
    return np.exp(logs - logs[0])


def smoothed_rates(clicks: Floats, exposure: Floats) -> Floats:
    """Clicks per examination, shrunk toward the mean by as much as the pairs' spread warrants (empirical Bayes)."""
    mean = clicks.sum() / exposure.sum()
    # Capped, so that a few popular queries do not set the prior for all.
    weights = np.minimum(exposure, 10.0) ** 2
    noise = mean * max(1 - mean, 0.1) / exposure
    variance = np.average((clicks / exposure - mean) ** 2 - noise, weights=weights)
    strength = np.clip(mean / max(variance, 1e-12), 1.0, 5 / mean)
    return (clicks + strength * mean) / (exposure + strength)
