"""How long a corpus's fields are, in tokens."""

from typing import Any

import numpy as np

from harness.replay.snapshot import Snapshot

Lengths = dict[str, dict[str, Any]]


def length_statistics(snapshot: Snapshot) -> Lengths:
    """By field: its `documents`, and its length's `mean`, `median` and `spread` (standard deviation over mean).

    The mean is the engine's own. A pool holds top hits, whose lengths b itself selected, so it gives no other figure.
    """
    found: Lengths = {}
    for name, field_statistics in snapshot.statistics.items():
        if not (documents := int(field_statistics.documents.sum())):
            continue
        mean = round(float(field_statistics.total_length.sum()) / documents, 2)
        found[name] = {"documents": documents, "mean": mean, "median": None, "spread": None}
        if snapshot.pools is None and snapshot.terms.get(name):
            lengths = np.concatenate([part.lengths for part in snapshot.terms[name]])
            if len(lengths := lengths[lengths > 0]):
                spread = round(float(lengths.std() / lengths.mean()), 3)
                found[name] |= {"median": float(np.median(lengths)), "spread": spread}
    return dict(sorted(found.items()))
