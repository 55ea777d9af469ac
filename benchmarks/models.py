"""Each model's held-out score, by five-fold outer cross-validation. Prints a table of docs/measurements.md.

python benchmarks/models.py --data DIR --url URL
"""

import argparse

import optuna
from selection import MAIN, capture, held_out_gains, ours
from shared_data import add_data_argument, markdown_table

CHOICES = {
    **{f"`{model}`": {"model": model} for model in ("bm25", "bm25f", "bm25plus", "tfidf", "auto")},
    "`by_length`": {"by_length": True},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--url", required=True, help="OpenSearch 3.2 or later, on which scratch indices may be made")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    rows = []
    for name in (*MAIN, "cmrc2018"):
        row = {"Collection": name}
        for label, keys in CHOICES.items():
            bench = capture(name, data=arguments.data, url=arguments.url, **keys)
            gain = held_out_gains(bench, ours, 2 if len(bench.queries) < 500 else 1).mean()
            row |= {"Baseline": f"{bench.baseline.mean():.4f}", label: f"{bench.baseline.mean() + gain:.4f}"}
        rows.append(row)
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
