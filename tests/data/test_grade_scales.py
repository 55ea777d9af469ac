import pytest

from harness.data.dataset import load_dataset
from harness.data.sources import JudgmentsSource
from harness.tools.labelling.labels import Labels
from harness.util.errors import InputError


def source_of(tmp_path, grades, header="query,docid,rating", separator=",", **keys):
    path = tmp_path / "grades.csv"
    rows = [separator.join(["sofa", f"d{number}", str(grade)]) for number, grade in enumerate(grades)]
    path.write_text("\n".join([header, *rows]) + "\n")
    return JudgmentsSource.model_validate({"path": path, **keys})


def grades_of(source):
    return list(Labels.read(source, None).grades("sofa").values())


@pytest.mark.parametrize("grades", [(1, 2, 3), (1, 3, 5, 4), (0.25, 0.5, 1), (1, 1.5, 3)])
def test_a_table_without_a_zero_stops_with_both_ways_out(tmp_path, grades):
    with pytest.raises(InputError, match=rf"none at 0.*irrelevant: {min(grades):g}.*irrelevant: 0"):
        load_dataset(source_of(tmp_path, grades))


def test_one_key_settles_it_either_way(tmp_path):
    assert grades_of(source_of(tmp_path, (1, 1.3, 3), irrelevant=1)) == [0, 0.3, 2]
    assert grades_of(source_of(tmp_path, (1, 2, 3, 5), irrelevant=2)) == [0, 0, 1, 3]
    assert grades_of(source_of(tmp_path, (1, 1.3, 3), irrelevant=0)) == [1, 1.3, 3]


@pytest.mark.parametrize("grades", [(1, 2), (0, 1, 2), (-1, 1, 2, 3), ("exact", "partial", "complement")])
def test_other_scales_load_unasked(tmp_path, grades):
    assert len(grades_of(source_of(tmp_path, grades))) == len(grades)


def test_qrels_count_every_grade_above_zero_unless_told(tmp_path):
    qrels = {"header": "query-id\tcorpus-id\tscore", "separator": "\t"}
    assert grades_of(source_of(tmp_path, (1, 2, 3), **qrels)) == [1, 2, 3]
    assert grades_of(source_of(tmp_path, (1, 2, 3), **qrels, irrelevant=1)) == [0, 1, 2]


def test_a_merged_file_keeps_what_was_settled(tmp_path):
    keys, _ = Labels.read(source_of(tmp_path, (1, 2, 3), irrelevant=0), None).write(tmp_path / "merged.csv")
    assert grades_of(JudgmentsSource.model_validate(keys["judgments"])) == [1, 2, 3]
