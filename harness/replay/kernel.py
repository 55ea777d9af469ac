"""The kernel that ranks documents for a batch of trials.

Each candidate has a few steps for a stack machine. Every step works on one lane for each trial, in loops that compile
to vector instructions, so a batch costs little more than one trial.
"""

import numpy as np
from numba import njit

from harness.replay.tree import (
    AT_LEAST,
    DIS_MAX,
    LOG,
    LOG10,
    MAXIMUM,
    MEAN,
    MEAN_OR_ONE,
    MINIMUM,
    PRODUCT,
    SQRT,
    SUM,
    SUM_OR_ONE,
)

# Steps beside the tree's own operations.
PUSH, ADD_POSTING = -1, -2


@njit(nogil=True, cache=True, error_model="numpy")
def _apply(operation: int, stack: np.ndarray, top: int) -> int:
    """The operations that signals use. Returns the new top of the stack."""
    last, below = stack[top], stack[top - 1]
    for lane in range(len(last)):
        if operation == MAXIMUM:
            below[lane] = max(below[lane], last[lane])
        elif operation == MINIMUM:
            below[lane] = min(below[lane], last[lane])
        elif operation == SUM_OR_ONE:
            below[lane] = below[lane] if last[lane] else 1
        elif operation == MEAN_OR_ONE:
            below[lane] = below[lane] / last[lane] if last[lane] else 1
        elif operation == AT_LEAST:
            below[lane] = below[lane] if below[lane] >= last[lane] else np.nan
        elif operation == LOG10:
            last[lane] = np.log10(last[lane])
        elif operation == LOG:
            last[lane] = np.log(last[lane])
        elif operation == SQRT:
            last[lane] = np.sqrt(last[lane])
        else:
            last[lane] *= last[lane]
    return top if operation >= LOG10 else top - 1


@njit(inline="always")
def score_candidate(
    steps: np.ndarray, weights: np.ndarray, start: int, end: int, table: np.ndarray, stack: np.ndarray
) -> None:
    """Run a candidate's steps, which leave its score at the bottom of the stack."""
    lanes, spare, top = stack.shape[1], len(stack) - 1, -1
    for step in range(start, end):
        operation, row, weight = steps[step, 0], np.uint32(steps[step, 1]), weights[step]
        if operation == PUSH:
            top += 1
            for lane in range(lanes):
                stack[top, lane] = weight * table[row, lane]
        elif operation == ADD_POSTING:
            for lane in range(lanes):
                stack[top, lane] += weight * table[row, lane]
        elif operation == DIS_MAX:
            for lane in range(lanes):
                stack[spare, lane] = 0
            for _ in range(int(weight) - 1):
                top -= 1
                for lane in range(lanes):
                    one, other = stack[top, lane], stack[top + 1, lane]
                    stack[top, lane] = one if one > other else other
                    stack[spare, lane] += other if one > other else one
            for lane in range(lanes):
                stack[top, lane] += stack[spare, lane] * table[row, lane]
        elif operation == SUM:
            top -= 1
            for lane in range(lanes):
                stack[top, lane] += stack[top + 1, lane]
        elif operation == PRODUCT:
            top -= 1
            for lane in range(lanes):
                stack[top, lane] *= stack[top + 1, lane]
        elif operation == MEAN:
            for lane in range(lanes):
                stack[top, lane] /= weight
        else:
            top = _apply(operation, stack, top)


@njit(inline="always")
def insert(candidate: int, score: np.ndarray, slot: int, best: np.ndarray, best_scores: np.ndarray) -> None:
    """Insertion from `slot` upwards, in all lanes at once, until it rises no further in any. NaN never enters."""
    rising = 0
    for lane in range(len(score)):
        rising += score[lane] > best_scores[slot, lane]
    while rising:
        rising = 0
        above = max(slot - 1, 0)
        for lane in range(len(score)):
            new, here, upper = score[lane], best_scores[slot, lane], best_scores[above, lane]
            enters, passes = new > here, (new > upper) & (slot > 0)
            here_hit, upper_hit = best[slot, lane], best[above, lane]
            best_scores[slot, lane] = upper if passes else (new if enters else here)
            best[slot, lane] = upper_hit if passes else (np.int32(candidate) if enters else here_hit)
            rising += passes
        slot -= 1


# With its signature given, a kernel loads on import, which a study does while it waits for the cluster.
@njit(
    "void(i8[::1], i8[::1], i8[::1], i4[:, ::1], f4[::1], f4[:, ::1], i8, i4[:, :, ::1], f4[:, :, ::1])",
    nogil=True,
    cache=True,
    error_model="numpy",
)
def rank(
    first_candidate: np.ndarray,
    last_candidate: np.ndarray,
    first_step: np.ndarray,
    steps: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    height: int,
    hits: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `hits` and `scores`, [query, rank, trial], with the best candidates. An earlier one wins a tie."""
    depth, lanes = hits.shape[1:]
    stack = np.empty((height + 1, lanes), np.float32)
    score = stack[0]
    for query in range(len(hits)):
        best, best_scores = hits[query], scores[query]
        best[:], best_scores[:] = -1, -np.inf
        for candidate in range(first_candidate[query], last_candidate[query]):
            score_candidate(steps, weights, first_step[candidate], first_step[candidate + 1], table, stack)
            insert(candidate, score, min(candidate - first_candidate[query], depth - 1), best, best_scores)


@njit(nogil=True, cache=True, error_model="numpy")
def rank_some(
    first_candidate: np.ndarray,
    last_candidate: np.ndarray,
    first_step: np.ndarray,
    steps: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    height: int,
    hits: np.ndarray,
    scores: np.ndarray,
    ranks: np.ndarray,
    wanted: np.ndarray,
    depth: int,
) -> None:
    """As `rank`, but list only the `wanted` candidates, each with its rank. Counting those above beats a deep sort.

    Where none of them is within the depth, the best hit is listed, so that an empty list still means no hits.
    """
    lanes = hits.shape[2]
    stack = np.empty((height + 1, lanes), np.float32)
    top, top_score = np.empty((1, lanes), np.int32), np.empty((1, lanes), np.float32)
    for query in range(len(hits)):
        first, last = first_candidate[query], last_candidate[query]
        values = np.empty((last - first, lanes), np.float32)
        best, best_scores, above = hits[query], scores[query], ranks[query]
        best[:], best_scores[:], above[:], top[:], top_score[:] = -1, -np.inf, 0, -1, -np.inf
        listed = 0
        for candidate in range(first, last):
            score_candidate(steps, weights, first_step[candidate], first_step[candidate + 1], table, stack)
            for lane in range(lanes):
                values[candidate - first, lane] = stack[0, lane]
            insert(candidate, stack[0], 0, top, top_score)
            if wanted[candidate]:
                insert(candidate, stack[0], listed, best, best_scores)
                listed += 1
        for slot in range(listed):
            hit, score, count = best[slot], best_scores[slot], above[slot]
            for at in range(last - first):
                other, number = values[at], np.int32(first + at)
                for lane in range(lanes):
                    count[lane] += (other[lane] > score[lane]) | ((other[lane] == score[lane]) & (number < hit[lane]))
            for lane in range(lanes):
                if count[lane] >= depth:
                    hit[lane], score[lane], count[lane] = -1, -np.inf, 0
        for lane in range(lanes):
            if best[0, lane] < 0:
                best[0, lane], best_scores[0, lane], above[0, lane] = top[0, lane], top_score[0, lane], 0


@njit(nogil=True, cache=True)
def _in_window(scores: np.ndarray, window: int) -> np.ndarray:
    """Which of `scores`, [candidate, trial], are among the best `window`. An earlier candidate wins a tie."""
    count, lanes = scores.shape
    inside = np.ones((count, lanes), np.bool_)
    if count <= window:
        return inside
    # Floats of one sign order as their bits do, so the lowest score within is found bit by bit, in all lanes at once.
    bits, lowest, reaching = scores.view(np.int32), np.zeros(lanes, np.int32), np.empty(lanes, np.int32)
    for bit in range(30, -2, -1):
        raised = np.int32(1 << max(bit, 0))
        reaching[:] = 0
        for candidate in range(count):
            for lane in range(lanes):
                reaching[lane] += bits[candidate, lane] >= np.int32(lowest[lane] + raised)
        for lane in range(lanes):
            lowest[lane] += raised if bit >= 0 and reaching[lane] >= window else 0
    for candidate in range(count):  # By now `reaching` counts the scores above the lowest.
        for lane in range(lanes):
            ties = bits[candidate, lane] == lowest[lane] and reaching[lane] < window
            reaching[lane] += ties
            inside[candidate, lane] = ties or bits[candidate, lane] > lowest[lane]
    return inside


@njit(nogil=True, cache=True)
def _rescore(values: np.ndarray, start: int, end: int, rescorers: np.ndarray, depth: int) -> None:
    """Rescore one shard's candidates. `values` holds their scores, then each rescorer's query weight and scores."""
    scores = values[0, start:end]
    collected = _in_window(scores, max(depth, rescorers[:, 0].max()))
    for stage in range(len(rescorers)):
        window, operation = rescorers[stage]
        inside = _in_window(scores, window)
        weights, rescored = values[2 * stage + 1, start:end], values[2 * stage + 2, start:end]
        for candidate in range(end - start):
            for lane in range(scores.shape[1]):
                first, second = scores[candidate, lane] * weights[candidate, lane], rescored[candidate, lane]
                if scores[candidate, lane] < 0 or not collected[candidate, lane]:
                    first = -np.inf
                elif inside[candidate, lane] and second >= 0:
                    if operation == PRODUCT:
                        first *= second
                    elif operation in (MAXIMUM, MINIMUM):
                        first = max(first, second) if operation == MAXIMUM else min(first, second)
                    else:
                        first = (first + second) / (2 if operation == MEAN else 1)
                scores[candidate, lane] = first


@njit(nogil=True, cache=True)
def _collapse(scores: np.ndarray, earlier: np.ndarray) -> None:
    """Keep the best candidate of each group. `earlier` is the first candidate of each one's group."""
    best = np.empty(scores.shape, np.int32)
    for candidate in range(len(scores)):
        for lane in range(scores.shape[1]):
            best[candidate, lane] = candidate
            leader = best[earlier[candidate], lane]
            if scores[candidate, lane] > scores[leader, lane]:
                best[earlier[candidate], lane], scores[leader, lane] = candidate, -np.inf
            elif leader != candidate:
                scores[candidate, lane] = -np.inf


@njit(nogil=True, cache=True, error_model="numpy")
def rank_in_stages(
    first_candidate: np.ndarray,
    last_candidate: np.ndarray,
    first_step: np.ndarray,
    steps: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    height: int,
    hits: np.ndarray,
    scores: np.ndarray,
    rescorers: np.ndarray,
    shards: np.ndarray,
    first_of_group: np.ndarray,
) -> None:
    """As `rank`, for rescore and collapse, which need all of a query's scores at once.

    `rescorers` is [query, rescorer, (window, operation)], padded with zeros.
    `first_of_group` is empty without collapse.
    """
    depth, lanes = hits.shape[1:]
    stack = np.empty((height + 1, lanes), np.float32)
    for query in range(len(hits)):
        first, count = first_candidate[query], last_candidate[query] - first_candidate[query]
        stages = np.count_nonzero(rescorers[query, :, 1])
        values = np.empty((2 * stages + 1, count, lanes), np.float32)
        for at in range(count):
            score_candidate(steps, weights, first_step[first + at], first_step[first + at + 1], table, stack)
            for slot in range(len(values)):
                for lane in range(lanes):
                    values[slot, at, lane] = -np.inf if np.isnan(stack[slot, lane]) else stack[slot, lane]
        start = 0
        for end in range(1, count + 1 if stages else 0):
            if end == count or shards[first + end] != shards[first + start]:
                _rescore(values, start, end, rescorers[query, :stages], depth)
                start = end
        if len(first_of_group):
            _collapse(values[0], first_of_group[first : first + count] - first)
        best, best_scores = hits[query], scores[query]
        best[:], best_scores[:] = -1, -np.inf
        for at in range(count):
            insert(first + at, values[0, at], min(at, depth - 1), best, best_scores)
