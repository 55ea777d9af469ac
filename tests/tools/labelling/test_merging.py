"""Reading graded sheets, and merging them."""

import json

import pandas as pd
import pytest

from harness.data.dataset import load_dataset
from harness.data.sheets import write_sheet
from harness.study.loading import load_study
from harness.tools.labelling.graded import KEY_COLUMN, pair_key
from harness.tools.labelling.merging import merge_sheet
from harness.util.errors import InputError, StudyError

STUDY = {"name": "merged", "index": "any", "fields": ["title"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("query,docid,rating\ndesk,001,2\n007,002,1\nrug,003,0\n")
    return tmp_path


def sheet(folder, *rows, name="sheet.csv"):
    """Rows of query, docid and rating as they come back, and the pair that was exported."""
    cells = [[*row[:3], pair_key(*row[3:]) if row[3:] else ""] for row in rows]
    write_sheet(folder / name, pd.DataFrame(cells, columns=["query", "docid", "rating", KEY_COLUMN]))
    return name


def dataset(**keys):
    study = load_study(STUDY | keys)
    return load_dataset(study.judgments, study.queries)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_grades_are_added_and_blanks_stay_unjudged(folder, suffix):
    rows = [("desk", "=1+1", "0", "desk", "=1+1"), ("desk", "b", "", "desk", "b"), ("rug", "mine", "1,5")]
    merged = merge_sheet("old.csv", sheet(folder, *rows, name=f"sheet{suffix}"), out=f"new{suffix}")
    assert (merged.added, merged.blank, merged.judgments) == (2, 1, 5)
    expected = {"desk": {"001": 2, "=1+1": 0}, "007": {"002": 1}, "rug": {"003": 0, "mine": 1.5}}
    assert dataset(**merged.study_keys).grades == expected
    with pytest.raises(StudyError, match="never replaces"):
        merge_sheet("old.csv", f"sheet{suffix}", out="old.csv")


@pytest.mark.parametrize(
    ("exported", "saved"),
    [("007", "7"), ("1e5", "1.00E+05"), ("4006381333931123", "4.00638E+15"), ("1-2", "02-Jan"), ("true", "TRUE")],
)
def test_ids_that_a_spreadsheet_changed_are_restored(folder, exported, saved):
    merged = merge_sheet("old.csv", sheet(folder, ("7", saved, "1", "007", exported)), out="new.csv")
    assert dataset(**merged.study_keys).grades["007"] == {"002": 1, exported: 1}
    assert "restored" in merged.notes[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("desk", "2", "1")], "line 2: the id '2' may be '002'"),
        ([("desk", "9", "1")], "lost its leading zeros"),
        ([("desk", "4.00638E+15", "1")], "rounded"),
        ([("desk", "1001", "1", "desk", "1002")], "written for '1002'"),
        ([("rug", "a", "1", "desk", "a")], "the query is 'rug', but the row was written for 'desk'"),
        ([("sofa", "a", "1")], "no query 'sofa'"),
        ([("desk", "a", "maybe")], "line 2: 'maybe' is not a grade"),
        ([("desk", "a", "1"), ("desk", "a", "2")], r"1 \(line 2\) and 2 \(line 3\)"),
        ([("desk", "001", "1")], "line 2: query 'desk', document '001' is 1, and was 2"),
        ([("desk", "a", "")], "holds no grade"),
    ],
)
def test_a_doubtful_sheet_is_refused_with_its_place(folder, rows, message):
    with pytest.raises(InputError, match=message):
        merge_sheet("old.csv", sheet(folder, *rows), out="new.csv")
    assert not (folder / "new.csv").exists()


@pytest.mark.parametrize(("prefer", "grade"), [("sheet", 1), ("judgments", 2)])
def test_a_conflict_is_settled_as_asked(folder, prefer, grade):
    merged = merge_sheet("old.csv", sheet(folder, ("desk", "001", "1")), out="new.csv", prefer=prefer)
    assert dataset(**merged.study_keys).grades["desk"] == {"001": grade}


def test_splits_groups_weights_and_origin_survive(folder):
    head = "query_id,query,doc_id,grade,query_group,query_topic,query_weight\n"
    (folder / "a.csv").write_text(head + "1,desk,d1,top,head,work,4\n")
    (folder / "b.csv").write_text(head + "2,桌子,d1,top,tail,,0.5\n", encoding="utf-8")
    official = {"train": "a.csv", "test": "b.csv", "grades": {"top": 3}, "origin": "click-derived"}
    study = STUDY | {"judgments": [official, {"path": "old.csv", "origin": "click-derived"}]}
    merged = merge_sheet(study, sheet(folder, ("桌子", "d2", "top", "2", "d2")), out="new.csv")
    before, after = dataset(**study), dataset(**merged.study_keys)
    assert (after.queries, after.official, after.unscorable) == (before.queries, before.official, before.unscorable)
    assert after.grades == before.grades | {"2": {"d1": 3, "d2": 3}}
    assert after.origin == "partly click-derived"


def test_a_quepid_book_merges_by_text_and_parameters_survive(folder):
    case = [{"query_text": "desk", "options": {"kind": "a"}, "ratings": {"d1": 1}}]
    (folder / "case.json").write_text(json.dumps({"queries": case}))
    votes = [{"rating": 3, "user_email": "a@example.com"}, {"rating": 2, "user_email": "b@example.com"}]
    pairs = [{"query_text": "desk", "doc_id": "d2", "judgements": votes}, {"query_text": "desk", "doc_id": "d3"}]
    (folder / "book.json").write_text(json.dumps({"query_doc_pairs": pairs}))
    merged = merge_sheet("case.json", "book.json", out="new.csv")
    after = dataset(**merged.study_keys)
    assert after.grades == {"desk": {"d1": 1, "d2": 2.5}}
    assert after.queries == dataset(judgments="case.json").queries
    assert any("highest grade so far was 1" in note for note in merged.notes)
