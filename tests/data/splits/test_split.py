import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.data.splits.split import make_folds, make_split
from harness.data.types import Query
from harness.util.errors import InputError, StudyError


def collection(count, per_topic=1, group=lambda number: None):
    queries = [Query(f"q{number}", f"text {number}", group=group(number)) for number in range(count)]
    return queries, {query.id: f"t{number // per_topic}" for number, query in enumerate(queries)}


def splits_by_id(split):
    return {id_: name for name in ("train", "validation", "test") for id_ in getattr(split, name)}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(3, 60), st.integers(1, 4), st.integers(0, 99), st.sampled_from([0, 0.2]), st.integers(1, 40))
def test_splits_are_whole_topics_near_their_share_in_any_file_order(count, per_topic, seed, test, groups):
    queries, topics = collection(count * per_topic, per_topic, lambda number: f"g{number % groups}")
    split = make_split(queries, topics, seed=seed, test=test)
    split_of = splits_by_id(split)
    assert split_of.keys() == topics.keys()
    assert len({(topics[id_], name) for id_, name in split_of.items()}) == count
    assert split.train and split.validation and bool(split.test) == bool(test)
    assert abs(len(split.validation) - 0.3 * len(queries)) <= max(0.05 * len(queries), per_topic) + 1e-9
    assert split == make_split(queries[::-1], topics, seed=seed, test=test)


@pytest.mark.parametrize("seed", range(10))
def test_a_small_group_is_in_both_splits(seed):
    queries, topics = collection(200, group=lambda number: "rare" if number < 10 else "common")
    split = make_split(queries, topics, seed=seed)
    assert 2 <= sum(int(id_[1:]) < 10 for id_ in split.validation) <= 4


def test_hashing_alone_keeps_splits_as_a_large_set_grows_and_seeds_differ():
    before = make_split(*collection(1000), seed=1)
    assert splits_by_id(before).items() <= splits_by_id(make_split(*collection(1500), seed=1)).items()
    assert before != make_split(*collection(1000), seed=2)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(12, 60), st.integers(0, 40), st.integers(1, 3), st.integers(0, 99))
def test_no_held_out_query_is_ever_trained_on_as_topics_grow_and_merge(count, added, per_topic, seed):
    before = make_split(*collection(count), seed=seed, test=0.2)
    after = make_split(*collection(count + added), seed=seed, test=0.2, previous=splits_by_id(before))
    assert splits_by_id(before).items() <= splits_by_id(after).items()
    plain = make_split(*collection(count), seed=seed)
    merged = make_split(*collection(count + added, per_topic), seed=seed, previous=splits_by_id(plain))
    assert not set(plain.validation) & set(merged.train)


def test_a_bridge_between_two_topics_takes_both_to_validation():
    queries, topics = collection(40)
    before = make_split(queries, topics, seed=0)
    bridged = {"new", before.train[0], before.validation[0]}
    topics |= dict.fromkeys(bridged, "joined")
    after = make_split([*queries, Query("new", "bridge")], topics, seed=0, previous=splits_by_id(before))
    assert set(after.validation) == set(before.validation) | bridged


def test_marking_topics_after_a_run_leaves_enough_to_train_on_and_then_holds_still():
    previous = splits_by_id(make_split(*collection(1000), seed=0))
    after = make_split(*collection(1000, 10), seed=0, previous=previous)
    assert len(after.validation) == 300
    assert len(after.train) > 450
    assert {previous[id_] for id_ in after.left_out} == {"validation"}
    assert after == make_split(*collection(1000, 10), seed=0, previous=previous | splits_by_id(after))


def test_official_files_are_honoured():
    queries, topics = collection(6)
    official = {"q0": "train", "q1": "train", "q2": "dev", "q3": "dev", "q4": "test", "q5": "test"}
    split = make_split(queries, topics, seed=0, official=official)
    assert (split.train, split.validation, split.test) == (["q0", "q1"], ["q2", "q3"], ["q4", "q5"])

    split = make_split(queries, topics | {"q0": "t4"}, seed=0, official=official | {"q2": "train", "q3": "train"})
    assert (split.train, split.validation, split.left_out) == (["q1", "q2", "q3"], ["q4", "q5"], ["q0"])
    assert "serve as validation" in split.notes[0]
    assert "left out" in split.notes[1]


def test_one_official_file_is_split_like_any_other():
    queries, topics = collection(30)
    official = dict.fromkeys(topics, "test")
    assert make_split(queries, topics, seed=0, official=official) == make_split(queries, topics, seed=0)


def test_impossible_splits_name_the_cause():
    with pytest.raises(InputError, match="different topics"):
        make_split(*collection(5, per_topic=5), seed=0)
    with pytest.raises(StudyError, match="share"):
        make_split(*collection(50), seed=0, validation=0.6, test=0.4)


def test_folds_hold_whole_topics_and_balance_each_group():
    queries, topics = collection(300, 3, lambda number: "rare" if number < 30 else "common")
    ids, groups = list(topics), {query.id: query.group for query in queries}
    folds = make_folds(ids, topics, groups, folds=5, seed=0)
    assert np.bincount(folds).tolist() == [60] * 5
    assert np.bincount(folds[:30]).tolist() == [6] * 5
    assert (np.ptp(folds.reshape(-1, 3), axis=1) == 0).all()
    assert (folds[::-1] == make_folds(ids[::-1], topics, groups, folds=5, seed=0)).all()
    assert (folds != make_folds(ids, topics, groups, folds=5, seed=1)).any()
