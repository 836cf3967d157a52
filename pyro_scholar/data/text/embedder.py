"""Texts as vectors, from a sentence-transformers model, with a cache on disk."""

from __future__ import annotations

import hashlib
import math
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

from pyro_scholar.errors import InputError, warn

MOST_PASSAGES = 8  # of a text, spread evenly over it
CHUNK = 256  # texts between two writes to the cache, so that a stopped fit loses little
CACHE = "PYRO_SCHOLAR_CACHE"
OLDEST = 6  # of sentence-transformers. Earlier versions run the code in a local model's folder.
# A model is known by its vectors for these. The long one shows how much of a text it reads.
PROBES = ("The army and the tax", " ".join(f"war {n} über 税 bank" for n in range(150)))
PROBED = 32  # dimensions of each that are kept


def embed_starts(name: str, texts: Sequence[str], device: str = "cpu") -> np.ndarray:
    """One vector for each text, from as much of its start as the model reads."""
    # One text is always encoded, so that no texts give the shape [0, dim].
    vectors = _model(name, device)[0].encode(list(texts) or [""], show_progress_bar=False)
    return np.asarray(vectors, dtype=np.float32)[: len(texts)]


def signature(name: str, device: str) -> list[float]:
    """Numbers that change with a model's weights, prompt, tokeniser or pooling."""
    return embed_starts(name, PROBES, device)[:, :PROBED].ravel().tolist()


def embed_documents(name: str, texts: Sequence[str], device: str, verbose: bool) -> np.ndarray:
    """The mean of each text's passages' vectors, by their lengths. A blank text has zeros."""
    model, fingerprint = _model(name, device)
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
            due = {key: text for key, text in zip(keys, chunk, strict=True) if key not in found}
            new = dict(zip(due, _embed(model, list(due.values()), size), strict=True))
            with cache:
                cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", new.items())
            found |= new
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


def _model(name: str, device: str) -> tuple[Any, bytes]:
    """The model and a hash of it. A folder is read again whenever its files have changed."""
    paths = Path(name).resolve().rglob("*")
    return _load(name, device, frozenset((path, path.stat().st_mtime_ns) for path in paths))


@lru_cache(1)
def _load(name: str, device: str, stamp: object) -> tuple[Any, bytes]:
    install = 'pip install "pyro-scholar[embeddings]"'
    try:
        import sentence_transformers as library
    except ImportError as error:
        problem = f"{name!r} is taken for a sentence-transformers model, which needs an extra"
        raise InputError(f"{problem}: {install} ({error}).") from error
    if int(library.__version__.partition(".")[0]) < OLDEST:
        raise InputError(
            f"sentence-transformers {library.__version__} may run code from a model's folder. "
            f"Install version {OLDEST} or later: {install}."
        )
    try:
        model = library.SentenceTransformer(name, device=device, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name!r} is neither a vector file nor a sentence-transformers model that could be "
            f"loaded: {error}"
        ) from error
    # The hash is of all that shapes a vector, since a name may come to stand for another model.
    reading = MOST_PASSAGES, model.max_seq_length, _prompt(model), model.truncate_dim
    pieces = model.preprocess(list(PROBES))["input_ids"].tolist()
    digest = hashlib.sha256(f"{reading} {model} {pieces}".encode())
    for weights in model.parameters():
        digest.update(weights.detach().float().contiguous().numpy(force=True).data)
    return model, digest.digest()


def _prompt(model: Any) -> str:
    """What the model puts before every text."""
    return model.prompts.get(model.default_prompt_name) or ""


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
    if not math.isfinite(model.max_seq_length or math.inf):  # a static model reads any length
        return ([text], [1], 1) if text.strip() else ([], [], 0)
    room = model.max_seq_length - len(model.tokenizer(_prompt(model))["input_ids"])
    options = {"add_special_tokens": False, "return_offsets_mapping": True, "verbose": False}
    spans = model.tokenizer(text, **options)["offset_mapping"]
    count = math.ceil(len(spans) / max(room, 1))
    edges = np.linspace(0, len(spans), count + 1).round().astype(int)
    chosen = np.linspace(0, count - 1, min(count, MOST_PASSAGES)).round().astype(int)
    passages = [text[spans[edges[i]][0] : spans[edges[i + 1] - 1][1]] for i in chosen]
    return passages, np.diff(edges)[chosen].tolist(), len(spans)
