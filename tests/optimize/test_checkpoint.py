import numpy as np

from harness.optimize.checkpoint import Checkpoint
from harness.optimize.task import Evaluation
from harness.ranking.parameters import Settings


def test_a_saved_batch_is_reused_and_a_damaged_one_is_run_again(tmp_path, monkeypatch):
    monkeypatch.setenv("BM25_HARNESS_CAPTURE_CACHE", str(tmp_path))
    calls = []

    def evaluate(batch):
        calls.append(batch)
        return Evaluation(np.full((1, 3), 0.5), np.zeros(1))

    def scores():
        return Checkpoint("key").around(evaluate, "replay")([Settings("bm25", {"k1": 2})]).scores.tolist()

    assert scores() == scores() == [[0.5] * 3]
    assert len(calls) == 1
    (path,) = tmp_path.glob("*/*.npz")
    path.write_bytes(path.read_bytes().replace(b"scores.npy", b"scxres.npy"))
    assert scores() == [[0.5] * 3]
    assert len(calls) == 2
