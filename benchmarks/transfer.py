"""What copying one collection's tuned settings to the others gains or loses. Prints a table of docs/measurements.md.

python benchmarks/transfer.py --data DIR --url URL
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shared_data import cluster_parser, markdown_table, sample, study_keys

from harness.data.dataset import load_dataset
from harness.runs.run import Run
from harness.study.loading import load_study
from harness.tools.corpora.batch import tune_all
from harness.tools.corpora.transfer import transfer_rows

NAMES = ("scifact", "cranfield", "msrd", "icecat-haystack", "stackfaq", "cmrc2018")
MOST_QUERIES = 1000


@contextmanager
def tuned_collections(data: Path, url: str) -> Iterator[list[Run]]:
    """A default run on each collection, kept apart from the user's saved studies."""
    with tempfile.TemporaryDirectory() as name:
        folder, studies = Path(name), []
        os.environ["BM25_HARNESS_HOME"] = str(folder / "home")
        for collection in NAMES:
            study = load_study(study_keys(collection, data))
            dataset = load_dataset(study.judgments, study.queries)
            lines = [
                f"{query.id}\t{document}\t{grade:g}\n"
                for query in sample(dataset.queries, MOST_QUERIES)
                for document, grade in dataset.grades[query.id].items()
            ]
            judgments = folder / f"{collection}.tsv"
            judgments.write_text("".join(["query-id\tcorpus-id\tscore\n", *lines]), encoding="utf-8")
            studies.append(study_keys(collection, data, judgments=str(judgments), split={"nested": False}))
        yield tune_all(studies, url=url, out=folder / "runs")


def print_matrix(runs: list[Run], url: str) -> None:
    table: dict[str, dict[str, object]] = {}
    for row in transfer_rows(runs, side="tuned", url=url):
        about = {"Scored on": row["target"], "Queries": row["queries"], "Baseline": f"{row['baseline']:.3f}"}
        mark = "\\*" if row["p_value"] < row["alpha"] else ""
        cell = f"{row['gain']:+.3f}{mark}"
        table.setdefault(row["target"], about)[row["source"]] = (
            f"**{cell}**" if row["source"] == row["target"] else cell
        )
    print(markdown_table(list(table.values())), end="\n\n", flush=True)


def main() -> None:
    arguments = cluster_parser(__doc__).parse_args()
    with tuned_collections(arguments.data, arguments.url) as runs:
        print_matrix(runs, arguments.url)


if __name__ == "__main__":
    main()
