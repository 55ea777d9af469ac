"""Export, grade, merge and tune again, on a real engine."""

import csv
import json

import openpyxl
import pytest
from typer.testing import CliRunner

from harness.cli.app import build_app
from harness.cluster.batches import bulk_load, refresh
from harness.tools.labelling.exporting import export_sheet
from harness.tools.labelling.merging import merge_sheet
from harness.tuning.tune import tune
from harness.util.errors import StudyError
from tests.support.shop import shop

TOPICS = 20


def documents():
    for topic in range(TOPICS):
        yield f"g{topic}", {"title": "guide", "text": f"t{topic} t{topic} " + "plain " * (150 + topic)}
        for stub in range(4):
            yield f"00{topic}{stub}", {"title": "=HYPERLINK(1)", "text": f"t{topic} " + "plain " * stub, "rating": 5}


@pytest.fixture
def study(tmp_path):
    (tmp_path / "qrels.txt").write_text("".join(f"{topic} 0 g{topic} 2\n" for topic in range(TOPICS)))
    (tmp_path / "queries.tsv").write_text("".join(f"{topic}\tt{topic}\n" for topic in range(TOPICS)))
    files = {"judgments": tmp_path / "qrels.txt", "queries": tmp_path / "queries.tsv"}
    return files | {"name": "loop", "fields": ["title", "text"], "split": {"nested": False}, "search": {"trials": 20}}


def judged_share(run):
    table = run.comparison().query("split == 'validation' and group == 'all' and metric == 'Judged@10'")
    return table[["baseline", "tuned"]].to_numpy().min()


def test_grading_a_sheet_raises_the_judged_share(study, main_cluster, main_url, tmp_path):
    with shop(main_cluster, count=0) as made:
        bulk_load(main_cluster, made.index, documents())
        refresh(main_cluster, made.index)
        study |= {"index": made.alias}
        first = tune(study, url=main_url, out=tmp_path / "first")
        limit = 4 * len(first.result["split"]["validation"])
        line = ["sheet", "export", str(first.path), "--out", str(tmp_path / "sheet.csv"), "--url", main_url]
        assert CliRunner().invoke(build_app(), [*line, "--limit", str(limit), "--field", "rating"]).exit_code == 0
        with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file)
        assert header == [
            "query",
            "docid",
            "rating",
            "rating (document)",
            "title (document)",
            "text (document)",
            "pair key",
        ]
        assert {row[4] for row in rows} == {"'=HYPERLINK(1)"}
        with (tmp_path / "graded.csv").open("w", newline="") as file:  # As a spreadsheet saves it: 0071 is now 71.
            csv.writer(file, delimiter=";").writerows([header, *([row[0], int(row[1]), 0, *row[3:]] for row in rows)])
        merged = merge_sheet(study, tmp_path / "graded.csv", out=tmp_path / "merged.csv")
        second = tune(study | merged.study_keys, url=main_url, out=tmp_path / "second")
    assert merged.added == limit
    assert second.result["split"] == first.result["split"]
    assert (judged_share(first), judged_share(second)) == pytest.approx((0.2, 1))


def test_a_corpus_needs_no_cluster_for_a_workbook_or_a_quepid_book(study, main_url, tmp_path):
    (tmp_path / "corpus.jsonl").write_text(
        "\n".join(json.dumps({"_id": key} | document) for key, document in documents())
    )
    study |= {"corpus": tmp_path / "corpus.jsonl"}
    run = tune(study, url=main_url, out=tmp_path / "run")
    exported = export_sheet(run, out=tmp_path / "sheet.xlsx")
    assert len(exported.rows) == exported.unjudged == 4 * TOPICS
    book = openpyxl.load_workbook(exported.path)
    assert {cell.data_type for cell in book.active["D"]} == {"s"}
    book.active["C2"] = 1
    book.save(exported.path)
    with pytest.raises(StudyError, match="not replaced"):
        export_sheet(run, out=exported.path)
    assert merge_sheet(study, exported.path, out=tmp_path / "a.csv").added == 1

    quepid = json.loads(export_sheet(run, out=tmp_path / "book.json", limit=3).path.read_text())
    assert quepid["scale"] == [0, 1, 2]
    for pair in quepid["query_doc_pairs"]:
        assert json.loads(pair["document_fields"])["text"].startswith(pair["query_text"])
        pair["judgements"] = [{"rating": 1}]
    (tmp_path / "book.json").write_text(json.dumps(quepid))
    line = ["sheet", "merge", *(str(path) for path in (study["judgments"], tmp_path / "book.json"))]
    line += ["--queries", str(study["queries"]), "--out", str(tmp_path / "b.csv")]
    assert "Added 3 judgments" in CliRunner().invoke(build_app(), line).stdout
