"""Whole texts as vectors, from a sentence-transformers model, with a cache on disk."""

from __future__ import annotations

import hashlib
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from tqdm.auto import tqdm

from pyro_scholar.data.text.vectors import load_encoder
from pyro_scholar.errors import warn

MOST_PASSAGES = 8  # of a text, spread evenly over it
CHUNK = 256  # texts between two writes to the cache, so that a stopped fit loses little
CACHE = "PYRO_SCHOLAR_CACHE"


def embed_documents(name: str, texts: Sequence[str], device: str, verbose: bool) -> np.ndarray:
    """The mean of each text's passages' vectors, by their lengths. A blank text has zeros."""
    model, fingerprint = _load(name, device)
    size = len(model.encode([""], show_progress_bar=False)[0])
    result = np.zeros((len(texts), size + 2), np.float32)  # then the word pieces read, and in all
    shown = verbose and len(texts) > CHUNK
    with (
        closing(_open_cache()) as cache,
        tqdm(total=len(texts), desc="Embedding", unit="text", disable=not shown, delay=1) as bar,
    ):
        for start in range(0, len(texts), CHUNK):
            chunk = list(texts[start : start + CHUNK])
            keys = [
                hashlib.sha256(fingerprint + t.encode(errors="replace")).digest() for t in chunk
            ]
            query = f"SELECT key, vector FROM vectors WHERE key IN ({','.join('?' * len(keys))})"
            found = dict(cache.execute(query, keys))
            if due := {
                key: text for key, text in zip(keys, chunk, strict=True) if key not in found
            }:
                found |= (
                    new := dict(zip(due, _embed(model, list(due.values()), size), strict=True))
                )
                with cache:
                    cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", new.items())
            result[start : start + CHUNK] = [np.frombuffer(found[key], "<f4") for key in keys]
            bar.update(len(chunk))
    read, whole = result[:, -2], result[:, -1]
    if verbose and (cut := read < whole).any():
        print(
            f"{cut.sum():,} long texts are embedded by {MOST_PASSAGES} passages each, which hold "
            f"{read[cut].sum() / whole[cut].sum():.0%} of them.",
            file=sys.stderr,
        )
    return result[:, :-2]


@lru_cache(1)
def _load(name: str, device: str) -> tuple[Any, bytes]:
    """The hash is of the weights, since a name may come to stand for others."""
    model = load_encoder(name, device=device)
    digest = hashlib.sha256(f"{MOST_PASSAGES} {model.max_seq_length} {model}".encode())
    for weights in model.parameters():
        digest.update(
            weights.detach()
            .flatten()[:: 1 + weights.numel() // 4096]
            .float()
            .numpy(force=True)
            .tobytes()
        )
    return model, digest.digest()


def _open_cache() -> sqlite3.Connection:
    def connect(place: Any) -> sqlite3.Connection:
        cache = sqlite3.connect(place, timeout=60)
        cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        return cache

    folder = Path(os.environ.get(CACHE) or user_cache_path("pyro-scholar")).expanduser()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return connect(folder / "embeddings.sqlite")
    except (OSError, sqlite3.Error) as error:
        warn(f"Embeddings cannot be kept in {folder} ({error}). Set {CACHE} to another folder.")
        return connect(":memory:")


def _embed(model: Any, texts: list[str], size: int) -> Iterator[bytes]:
    cut = [_passages(model, text) for text in texts]
    passages = [passage for own, _, _ in cut for passage in own]
    vectors = iter(model.encode(passages, show_progress_bar=False) if passages else ())
    for _, lengths, whole in cut:
        total = sum((length * next(vectors) for length in lengths), np.zeros(size))
        yield np.r_[total / max(sum(lengths), 1), sum(lengths), whole].astype("<f4").tobytes()


def _passages(model: Any, text: str) -> tuple[list[str], list[int], int]:
    """Even parts of a text that each fit the model, their word pieces, and the whole text's."""
    text = text.encode(errors="replace").decode()
    options = {"add_special_tokens": False, "return_offsets_mapping": True, "verbose": False}
    spans = model.tokenizer(text, **options)["offset_mapping"]
    count = -(-len(spans) // (model.max_seq_length - 2))
    edges = np.linspace(0, len(spans), count + 1).round().astype(int)
    chosen = np.linspace(0, count - 1, min(count, MOST_PASSAGES)).round().astype(int)
    passages = [text[spans[edges[i]][0] : spans[edges[i + 1] - 1][1]] for i in chosen]
    return passages, np.diff(edges)[chosen].tolist(), len(spans)
