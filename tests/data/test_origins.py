"""Who labelled a row, and whose grade counts."""

import pytest

from harness.data.dataset import load_dataset
from harness.data.sources import JudgmentsSource
from harness.util.errors import InputError

MODEL = "query_id,query,docid,rating,judgment_origin\nq1,oak,a,3,model-labelled by m\nq1,oak,b,1,model-labelled by m\n"


@pytest.mark.parametrize("rule", [None, "mean", "max", "first", "last"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_persons_grade_outranks_a_models_in_any_order_and_under_any_rule(tmp_path, rule, step):
    (tmp_path / "model.csv").write_text(MODEL)
    (tmp_path / "people.csv").write_text("query,docid,rating\noak,a,0\n")
    parts = [{"path": tmp_path / name, "merge": rule} for name in ("model.csv", "people.csv")]
    dataset = load_dataset(JudgmentsSource.model_validate(parts[::step]))
    assert dataset.grades == {"q1": {"a": 0, "b": 1}}
    assert dataset.origin == "partly model-labelled by m"
    assert "On 1 pair that both graded, the model gives your grade to 0%" in dataset.notes[0]


def test_an_origin_counts_only_while_one_of_its_grades_does(tmp_path):
    (tmp_path / "both.csv").write_text(MODEL + "q1,oak,a,2,\nq1,oak,b,1,\n")
    assert load_dataset(JudgmentsSource(path=tmp_path / "both.csv")).origin is None


def test_a_studys_origin_does_not_hide_a_models_rows(tmp_path):
    (tmp_path / "both.csv").write_text(MODEL + "q1,oak,c,2,\n")
    dataset = load_dataset(JudgmentsSource(path=tmp_path / "both.csv", origin="from our raters"))
    assert dataset.origin == "model-labelled by m and from our raters"


def test_each_message_about_missing_judgments_names_the_way_to_some(tmp_path):
    (tmp_path / "blank.csv").write_text("query,docid,rating\noak,a,\n")
    for source in (None, JudgmentsSource(path=tmp_path / "none.csv"), JudgmentsSource(path=tmp_path / "blank.csv")):
        with pytest.raises(InputError, match=r"judge STUDY.*sheet export STUDY"):
            load_dataset(source)
