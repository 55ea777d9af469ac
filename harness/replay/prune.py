"""The kernel that finds one query's candidates and writes a small program for each.

Which clauses a document matches does not depend on the settings, so matching is settled here, once. A document is
dropped when `depth` others come before it in the engine's tie order and are at least as strong in every clause that
it matches: no settings can then lift it into the top `depth`. Under `collapse` they must be of different groups.
"""

import numpy as np
from numba import njit

from harness.replay.kernel import ADD_POSTING, PUSH
from harness.replay.tree import APART, DIS_MAX, FILTER, FIRST, LEAF, LOG10, MEAN, OPTIONAL, PROHIBITED, REQUIRED, SUM

# The columns of a query's nodes, which are listed children first.
OPERATION, PARENT, ROLE, MINIMUM, ROW, START, END, MAY_LOWER, DRIVES, COMPARED = range(10)
# What of a leaf counts when two documents are compared.
NOT_AT_ALL, BY_MATCH, BY_STRENGTH = range(3)


@njit(nogil=True, cache=True)
def _locate(nodes: np.ndarray, leaves: np.ndarray, documents: np.ndarray, total: int) -> tuple[np.ndarray, np.ndarray]:
    """The documents of the driving leaves, and each one's posting in each leaf, or -1."""
    slot = np.zeros(total, np.int32)
    for leaf in leaves:
        if nodes[leaf, DRIVES]:
            for posting in range(nodes[leaf, START], nodes[leaf, END]):
                slot[documents[posting]] = 1
    matching = np.empty(total, np.int32)
    count = 0
    for document in range(total):
        if slot[document]:
            matching[count] = document
            count += 1
            slot[document] = count
    found = np.full((count, len(leaves)), -1, np.int32)
    for column, leaf in enumerate(leaves):
        for posting in range(nodes[leaf, START], nodes[leaf, END]):
            if slot[documents[posting]]:
                found[slot[documents[posting]] - 1, column] = posting
    return matching[:count], found


@njit(nogil=True, cache=True)
def _write_program(
    nodes: np.ndarray,
    found: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    state: np.ndarray,
    steps: np.ndarray,
    step_weights: np.ndarray,
    end: int,
) -> int:
    """Append the steps that score one document. Returns their end, or -1 if the query does not match it."""
    state[:] = 0
    written, values, optional, failed = state[0], state[1], state[2], state[3]
    column = 0
    for node in range(len(nodes)):
        operation = nodes[node, OPERATION]
        start = end - written[node]
        if operation == LEAF:
            matched = found[column] >= 0
            if matched:
                steps[end, 0], steps[end, 1] = PUSH, nodes[node, ROW] + rows[found[column]]
                step_weights[end] = weights[column]
                end += 1
            column += 1
        else:
            matched = not failed[node] and optional[node] >= nodes[node, MINIMUM]
            if matched and values[node] == 0:
                steps[end, 0], steps[end, 1], step_weights[end] = PUSH, 0, 0
                end += 1
            elif matched and (operation >= LOG10 or (operation in (DIS_MAX, MEAN) and values[node] > 1)):
                steps[end, 0], steps[end, 1], step_weights[end] = operation, nodes[node, ROW], values[node]
                end += 1

        parent, role = nodes[node, PARENT], nodes[node, ROLE]
        if parent < 0:
            return end if matched else -1
        if (role == PROHIBITED and matched) or (role in (REQUIRED, FILTER) and not matched):
            failed[parent] = 1
        combining = SUM if nodes[parent, OPERATION] == MEAN else nodes[parent, OPERATION]
        if matched and role == OPTIONAL:
            optional[parent] += 1
        if not matched or role in (FILTER, PROHIBITED) or (combining == FIRST and values[parent]):
            end = start
            continue
        if values[parent] and combining == SUM and end - start == 1:
            steps[start, 0] = ADD_POSTING
        elif values[parent] and combining not in (DIS_MAX, APART):
            steps[end, 0], steps[end, 1], step_weights[end] = combining, 0, 0
            end += 1
        values[parent] += 1
        written[parent] += end - start
    return -1


@njit(
    "(i4[:, ::1], f4[:, ::1], i4[::1], f4[::1], i4[::1], f8[:, ::1], i4[::1], i4[::1], i8, b1)", nogil=True, cache=True
)
def find_candidates(
    nodes: np.ndarray,
    idf: np.ndarray,
    documents: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    strengths: np.ndarray,
    shards: np.ndarray,
    groups: np.ndarray,
    depth: int,
    within_shard: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The candidate documents, each one's number of steps, and those steps with their weights.

    `groups` is empty unless hits are collapsed. With `within_shard`, the top `depth` of each shard are kept.
    """
    leaves = np.nonzero(nodes[:, OPERATION] == LEAF)[0]
    matching, found = _locate(nodes, leaves, documents, len(shards))
    count, width = found.shape
    weights = np.empty((count, width), np.float32)
    signature = np.zeros(count, np.int64)
    lowering = np.zeros(count, np.int32)
    holders = np.empty((width, count), np.int32)  # For each leaf, the candidates that match it.
    held = np.zeros(width, np.int32)
    present = np.empty(width, np.int32)
    kept, sizes = np.empty(count, np.int32), np.empty(count, np.int32)
    state = np.empty((4, len(nodes)), np.int32)
    room = count * (len(nodes) - width) * 2 + np.count_nonzero(found >= 0) * 2
    steps, step_weights = np.empty((room, 2), np.int32), np.empty(room, np.float32)
    counted_for = np.full(groups.max() + 1 if len(groups) else 0, -1, np.int32)  # Each group counts once.
    total = end = 0

    for this in range(count):
        matched = rarest = 0
        for column in range(width):
            if found[this, column] >= 0:
                leaf = leaves[column]
                weights[this, column] = idf[leaf, shards[matching[this]]] * values[found[this, column]]
                if nodes[leaf, COMPARED] == NOT_AT_ALL:
                    continue
                signature[this] |= 1 << (column & 63)
                lowering[this] += nodes[leaf, MAY_LOWER]
                if matched == 0 or held[column] < held[rarest]:
                    rarest = column
                present[matched] = column
                matched += 1

        stronger = 0
        for holder in range(held[rarest] - 1, -1, -1):
            other = holders[rarest, holder]
            if within_shard and shards[matching[other]] != shards[matching[this]]:
                break
            if signature[this] & ~signature[other] or lowering[other] != lowering[this]:
                continue
            wins = True
            for position in range(matched):
                column = present[position]
                wins = found[other, column] >= 0
                if wins and nodes[leaves[column], COMPARED] == BY_MATCH:
                    continue
                if not wins or weights[other, column] < weights[this, column]:
                    wins = False
                    break
                ours, theirs = rows[found[this, column]], rows[found[other, column]]
                for strength in range(strengths.shape[1]):
                    wins &= strengths[theirs, strength] >= strengths[ours, strength]
                if not wins:
                    break
            if wins and len(groups):
                group = groups[matching[other]]
                stronger = depth if group == groups[matching[this]] else stronger + (counted_for[group] != this)
                counted_for[group] = this
            else:
                stronger += wins
            if stronger == depth:
                break
        if stronger == depth:
            continue

        new_end = _write_program(nodes, found[this], weights[this], rows, state, steps, step_weights, end)
        if new_end >= 0:
            kept[total], sizes[total] = matching[this], new_end - end
            total, end = total + 1, new_end
            for position in range(matched):
                holders[present[position], held[present[position]]] = this
                held[present[position]] += 1
    return kept[:total].copy(), sizes[:total].copy(), steps[:end].copy(), step_weights[:end].copy()
