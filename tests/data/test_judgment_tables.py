import bz2
import gzip
import lzma

import openpyxl
import pandas as pd
import pytest

from harness.data.dataset import load_dataset
from harness.data.judgments.agreement import krippendorff_alpha
from harness.data.sources import JudgmentsSource
from harness.util.errors import InputError

HEADER = "query,docid,rating\n"
ROWS = '"desk, oak",d1,2\n"desk, oak",d2,0\n東京 café,d3,1\n'
CLEAN = HEADER + ROWS
GRADES = {"desk, oak": {"d1": 2, "d2": 0}, "東京 café": {"d3": 1}}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        ROWS,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n\r\n",
        "\ufeff" + ROWS,
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        "Ratings, spring round\nExported,2024-05-01\n,,\n" + CLEAN + ",,\n",
        " Query , Doc ID , RATING \n" + ROWS,
        CLEAN + CLEAN,
        CLEAN.replace("\n", ",\n"),
        "sep=;\nquery;docid;rating\ndesk, oak;d1;2,0\ndesk, oak;d2;0\n東京 café;d3;1\n",
        "desk, oak\td1\t2\ndesk, oak\td2\t0\n東京 café\td3\t1\n",
        'grade, sku, search term\n2, d1, "desk, oak" \n0, d2, "desk, oak"\n1, d3, 東京 café\n',
        gzip.compress(CLEAN.encode(), mtime=0),
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
    ],
    ids=lambda content: ascii(content[:20]),
)
def test_every_way_of_saving_gives_the_same_judgments(load, content):
    dataset = load(content)
    assert dataset.grades == GRADES
    assert [query.text for query in dataset.queries] == list(GRADES)


@pytest.mark.parametrize("header", [HEADER, ""])
def test_rows_without_a_grade_or_document_are_unjudged(load, header):
    dataset = load(header + "desk,d1,\ndesk,, \ndesk\ndesk,d2,1\ndesk,d3,2\n")
    assert dataset.grades == {"desk": {"d2": 1, "d3": 2}}
    assert [row["line"] - bool(header) for row in dataset.summary["skipped_rows"]] == [1, 2, 3]
    assert "Skipped 3 rows" in dataset.notes[0]


def test_line_numbers_count_blank_lines_and_lines_inside_cells(load):
    dataset = load('query,docid,rating,text\n\ndesk,d1,1,"a\nb"\ndesk,d2,,c\n')
    assert dataset.summary["skipped_rows"][0]["line"] == 5


def test_fractions_negatives_and_known_words_are_grades(load):
    dataset = load(HEADER + 'q,a,1.0\nq,b,"0.7"\nq,c,-1\nq,d,Exact\nq,e,partial\nq,f,IRRELEVANT\nspam,a,-2\n')
    assert dataset.grades == {"q": {"a": 1, "b": 0.7, "c": -1, "d": 2, "e": 1, "f": 0}}
    assert dataset.nothing_relevant == ["spam"]
    assert (dataset.summary["queries"], dataset.summary["judgments"]) == (2, 7)


@pytest.mark.parametrize("word", ["Meh", "inf", "1,000", "#REF!"])
def test_unknown_grades_are_named(load, word):
    with pytest.raises(InputError, match=f"line 3: unknown grade '{word}'"):
        load(HEADER + f'q,a,1\nq,b,"{word}"\n')


def test_the_users_words_come_first(load):
    dataset = load(HEADER + "q,a,Meh\nq,b,exact\nq,c,100.0\nq,d,no\n", grades={"meh": 1, "Exact": 5, 100: 3, False: -1})
    assert dataset.grades == {"q": {"a": 1, "b": 5, "c": 3, "d": -1}}


def test_a_conflict_names_both_lines_and_the_option(load):
    with pytest.raises(InputError, match=r"line 2\).*line 4\).*merge: mean"):
        load(HEADER + "q,a,3\nq,b,1\nq,a,2\n")


@pytest.mark.parametrize(
    ("rule", "grade"),
    [("mean", 1.8), ("median", 2), ("majority", 3), ("max", 3), ("min", 0), ("first", 1), ("last", 2)],
)
def test_merge_rules(load, rule, grade):
    assert load(HEADER + "q,a,1\nq,a,3\nq,a,0\nq,a,3\nq,a,2\nq,b,1\n", merge=rule).grades["q"]["a"] == grade


def test_raters_are_merged_by_a_stated_rule(load):
    dataset = load("query,docid,rating,judge\nq,a,3,x\nq,a,2,y\nq,b,0,x\nq,b,0,y\n")
    assert dataset.grades == {"q": {"a": 2.5, "b": 0}}
    assert "'mean'" in dataset.notes[0]
    assert dataset.summary["agreement"]["unanimous"] == 0.5


def test_a_final_grade_settles_the_raters_columns(load):
    dataset = load("query,docid,agent_1_rating,agent_2_rating,final_rating\nq,a,0,1,3\nq,b,1,2,\nq,c,,,\n")
    assert dataset.grades == {"q": {"a": 3, "b": 1.5}}
    assert (dataset.summary["raters"], dataset.summary["skipped"]) == (2, 1)


def test_agreement_matches_krippendorffs_worked_example():
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"]
    assert krippendorff_alpha([list(map(float, unit)) for unit in units]) == pytest.approx(0.849, abs=5e-4)


def test_ids_and_queries_stay_text(load):
    dataset = load(HEADER + "null,007,1\nno,1e5,1\n1984,NA,1\n")
    assert dataset.grades == {"1984": {"NA": 1}, "no": {"1e5": 1}, "null": {"007": 1}}


@pytest.mark.parametrize("separator", [",", "\t"])
def test_punctuation_in_queries_is_text(load, separator):
    texts = ['3/4" bolt', "c++ (gcc)", "a\\b", "{{x}}", "=1+1", "<b>", '"oak" desk', '"open', "#1 dad", "'tis"]
    rows = "".join(f"{text},d,1\n" for text in texts)
    for content in (HEADER + rows, rows):
        assert {query.text for query in load(content.replace(",", separator)).queries} == set(texts)


def test_invisible_differences_do_not_split_a_query(load):
    assert load(HEADER + "café table,a,1\ncafe\u0301\xa0table,b,2\n").grades == {"café table": {"a": 1, "b": 2}}


def test_a_column_describes_the_query_only_where_its_rows_agree(load):
    dataset = load("query,docid,rating,group,weight\na,d,1,head,7\na,e,1,head,8\nb,d,1,Head,7\n")
    assert [(query.group, query.weight) for query in dataset.queries] == [("head", 1), ("head", 1)]
    assert load("query,docid,rating,query_weight\na,d,1,1 200\n").queries[0].weight == 1200


def test_a_row_number_is_not_taken_for_the_document(load):
    with pytest.raises(InputError, match="no doc_id column"):
        load("id,query,movie_id,rating\n1,a,77,1\n")


def test_an_unquoted_separator_is_refused(load):
    with pytest.raises(InputError, match="line 3 has 4 cells"):
        load(HEADER + "lamp,d0,1\ndesk, oak,d1,2\n")


def test_a_legacy_code_page_is_named_not_guessed(load):
    content = (HEADER + "lamp,d0,1\ncafé,d1,2\n").encode("cp1252")
    with pytest.raises(InputError, match=r"line 3.*`encoding`"):
        load(content)
    assert "café" in load(content, encoding="cp1252").grades


def test_a_column_map_names_unusual_columns(load):
    content = "Suchbegriff;Artikel;Note\ntisch;d1;2\n"
    with pytest.raises(InputError, match=r"'Suchbegriff'.*columns"):
        load(content)
    columns = {"query": "suchbegriff", "doc_id": "Artikel", "grade": "Note"}
    assert load(content, columns=columns).grades == {"tisch": {"d1": 2}}
    with pytest.raises(InputError, match="Did you mean 'Note'"):
        load(content, columns={**columns, "grade": "Noten"})


def test_a_workbook_is_searched_for_its_table(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Ratings")
    for row in (["Spring round"], [], ["Query", "Doc ID", "Rating"], [1984, 7.0, 2], [1984, "007", "1"]):
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert load(path.read_bytes()).grades == {"1984": {"7": 2, "007": 1}}
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="several sheets"):
        load(path.read_bytes())
    assert load(path.read_bytes(), sheet="ratings").summary["judgments"] == 2


def test_frames_and_parquet(load):
    frame = pd.DataFrame({"query": ["a", "a", "a"], "doc_id": [7.0, 8.0, None], "grade": [1, None, 2]})
    source = JudgmentsSource.model_validate(frame)
    assert load_dataset(source).grades == load(frame.to_parquet()).grades == {"a": {"7": 1}}
    assert JudgmentsSource.model_validate(source.model_dump(mode="json")).digest() == source.digest()
