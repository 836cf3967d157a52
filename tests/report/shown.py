"""A small corpus of real words with known topics, and a reader of pages."""

import html
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from planted import plant

FAVOURITES = ["aid", "café", "北京", "שלום"]  # the first word of each planted topic
LETTERS = "bcdfghjklmnpqrstvwxz"


def survey(size=300, block=24):
    treated = np.arange(size) % 2
    truth = plant(size, block=block, shift=np.outer(treated, [1.5, 0, 0, 0]))
    words = np.array([f"w{a}o{b}" for a in LETTERS for b in LETTERS][: len(truth.words)], object)
    words[: 4 * block : block] = FAVOURITES
    random = np.random.default_rng(0)
    texts = [" ".join(random.permutation(words.repeat(row))) for row in truth.counts]
    frame = pd.DataFrame({"id": [f"d{row}" for row in range(size)], "text": texts})
    frame = frame.assign(treated=treated, age=random.integers(20, 70, size))
    return frame, truth, words


def order_of(fit, words, block=24):
    """For each true topic, the fitted one."""
    blocks = [[fit.vocabulary_.index(w) for w in words[k * block :][:block]] for k in range(4)]
    return [int(fit.components_[:, own].mean(axis=1).argmax()) for own in blocks]


def overprinted(pdf):
    """The pairs of words whose boxes overlap, by more than those of two lines do."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    source = subprocess.run(["pdftotext", "-bbox", pdf, "-"], capture_output=True, text=True).stdout
    pairs = []
    for page in source.split("<page")[1:]:
        words = re.findall(r'xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)<', page)
        boxes = np.array([word[:4] for word in words], float).reshape(-1, 4)
        shared = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
            boxes[:, None, :2], boxes[:, :2]
        )
        clashes = np.argwhere(np.triu((shared > [2, 3.5]).all(axis=-1), 1))
        pairs += [(words[a][4], words[b][4]) for a, b in clashes]
    return pairs


def read(path, section=None):
    """The page's words, or one section's."""
    source = path.read_text(encoding="utf-8").split("<body>")[1].split('<div id="data"')[0]
    if section:
        source = re.search(f'<section id="{section}".*?</section>', source, re.S)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", source.replace("</td>", " "))).split())
