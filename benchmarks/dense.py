"""Write a TREC run of sentence-transformers/all-MiniLM-L6-v2 on a collection, for `bm25-harness compare --with`.

It stands alone, as its libraries are not the project's: pip install onnxruntime 'tokenizers<0.23' numpy
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"  # The same weights, as ONNX.
MAX_TOKENS = 256  # Where sentence-transformers cuts a text for this model.
BATCH = 16


def embed(texts: list[str], threads: int) -> np.ndarray:
    """Mean-pooled, and of length 1."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    vectors = np.zeros((len(texts), 384), np.float32)
    by_length = np.argsort([len(text) for text in texts])
    for start in range(0, len(texts), BATCH):
        positions = by_length[start : start + BATCH]
        encoded = tokenizer.encode_batch([texts[position] for position in positions])
        ids, mask = np.array([e.ids for e in encoded]), np.array([e.attention_mask for e in encoded])
        tokens = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        vectors[positions] = (tokens * mask[..., None]).sum(1)
        print(f"{start + len(positions):,} of {len(texts):,}", end="\r", flush=True)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", type=Path, help="a folder with corpus.jsonl.gz and queries.jsonl")
    parser.add_argument("out", type=Path, help="the run file to write")
    parser.add_argument("--depth", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()

    with gzip.open(arguments.collection / "corpus.jsonl.gz") as lines:
        documents = list(map(json.loads, lines))
    queries = list(map(json.loads, (arguments.collection / "queries.jsonl").read_bytes().splitlines()))
    texts = [f"{record.get('title', '')} {record['text']}".strip() for record in (*queries, *documents)]
    asked, indexed = np.split(embed(texts, arguments.threads), [len(queries)])
    with arguments.out.open("w", encoding="utf-8") as out:
        for query, vector in zip(queries, asked, strict=True):
            scores = indexed @ vector
            for rank, position in enumerate(np.argsort(-scores)[: arguments.depth], 1):
                out.write(
                    f"{query['_id']} Q0 {documents[position]['_id']} {rank} {scores[position]:.8f} all-MiniLM-L6-v2\n"
                )


if __name__ == "__main__":
    main()
