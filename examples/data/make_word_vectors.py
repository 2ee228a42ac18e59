"""Embed the words of words.csv with all-MiniLM-L6-v2, and write word_vectors.npy beside it.

Needs: pip install huggingface_hub onnxruntime 'tokenizers<1' numpy
"""

import csv
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

# The ONNX export of sentence-transformers/all-MiniLM-L6-v2, which runs without PyTorch.
MODEL = "Xenova/all-MiniLM-L6-v2"


def embed(texts):
    """The mean of each text's token vectors, scaled to length 1, as sentence-transformers does."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        vectors.append(model.run(None, inputs)[0][0].mean(axis=0))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


if __name__ == "__main__":
    folder = Path(__file__).parent
    with open(folder / "words.csv", newline="") as stream:
        words = [row["word"] for row in csv.DictReader(stream)]
    np.save(folder / "word_vectors.npy", embed(words).astype(np.float16))
