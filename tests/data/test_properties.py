"""What holds for any text, formula or file. The examples are the same on every run."""

import csv
import gzip
import io
import json
from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.data.text.languages import stop_lists
from pyro_scholar.data.text.tally import Numbering
from pyro_scholar.data.text.tokenizer import Tokenizer
from pyro_scholar.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::pyro_scholar.errors.ScholarWarning")


def seeded(examples):
    return settings(derandomize=True, max_examples=examples, deadline=None, database=None)


def joined(*pieces, most=12):
    return st.lists(st.one_of(*pieces), max_size=most).map("".join)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def read(name, content):
        (folder / name).write_bytes(content)
        return Corpus.read(folder / name)

    return read


PIECES = ["The", "cat", "It", "l'eau", "we'll", "b2", "WWW.", "http://", "a@b.c", "<br>", "&amp;"]
PIECES += ["bit.ly/x", ".com", ":innen", "(in)", ".e.s", "/-"]
TEXTS = joined(st.sampled_from([*PIECES, *" '`-_.é’\xa0\x1f"]), st.characters(max_codepoint=127))
TOKENIZERS = [
    Tokenizer(stop_lists()["english"]),
    Tokenizer(min_length=0),
    Tokenizer(min_length=1, turkish=True),
    Tokenizer(phrases=["the cat"]),
]


@seeded(200)
@given(st.lists(TEXTS, max_size=4))
def test_the_fast_tally_is_the_plain_tokenisers(texts):
    for tokenizer in TOKENIZERS:
        numbering = Numbering()
        matrix, words = numbering.tally(map(tokenizer.packing(numbering.pack), texts))
        rows = [Counter(dict(zip(words, row, strict=True))) for row in matrix.toarray()]
        assert rows == [Counter(tokenizer(text)) for text in texts]


@seeded(100)
@given(TEXTS, TEXTS)
def test_a_texts_tokens_are_those_of_its_paragraphs(first, second):
    tokenize, first = TOKENIZERS[0], first.replace("<", "")
    assert tokenize(f"{first}\n\n{second}") == tokenize(first) + tokenize(second)


FRAME = pd.DataFrame(np.random.default_rng(0).integers(4, size=(40, 3)), columns=list("abx"))
TERMS = ["a", "C(b)", "x", "s(x, 3)", "rw(x)", "embed(a, 2)", "(1|a)", "(x|a/b)", "absent"]


@seeded(60)
@given(
    st.recursive(
        st.sampled_from(TERMS),
        lambda inner: st.builds("({}{}{})".format, inner, st.sampled_from("++*:"), inner),
        max_leaves=4,
    )
)
def test_a_formula_is_refused_or_encodes_alike_after_saving(formula):
    try:
        design = Design.fit(formula, FRAME)
    except InputError:
        return
    loaded = Design.from_json(json.loads(json.dumps(design.to_json())))
    encodings = design.encode(FRAME), loaded.encode(FRAME[::-1].astype(str))
    for term, (index, value), again in zip(design.terms, *encodings, strict=True):
        assert 0 <= index.min() <= index.max() < len(term.names) == term.width
        np.testing.assert_array_equal((index[::-1], value[::-1]), again)


CELLS = joined(st.sampled_from([*'ab7 ,;\t"\n\\é😀\u2028', "NA", "007"]), most=4)


@seeded(50)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4))
def test_every_format_gives_back_what_was_written(read, rows):
    table = [(f"0{row}", *cells) for row, cells in enumerate([*rows, ("a", "word")])]
    frame = pd.DataFrame(table, columns=["id", "text", "note"])
    csv.writer(text := io.StringIO()).writerows([frame.columns, *table])
    files = {
        "a.csv.gz": gzip.compress(text.getvalue().encode()),
        "a.jsonl": frame.to_json(orient="records", lines=True).encode(),
        "a.parquet": frame.to_parquet(),
    }
    for corpus in map(read, files, files.values()):
        assert (list(corpus.ids), corpus.texts) == (list(frame.id), list(frame.text))
        assert list(corpus.metadata.note.fillna("")) == [n if n.strip() else "" for n in frame.note]


SCRAPS = [*',;\t|"\n\r {}[]:\0\ufeff', "text", "id", "1", "1,5", '"text"', '{"text":', "null"]


@seeded(200)
@given(
    st.sampled_from(["a.csv", "a.jsonl"]),
    st.sampled_from(["", "id,text\n", "text\tx\n", "text;;\n", '{"text": "a"}\n']),
    joined(st.sampled_from(SCRAPS)),
)
def test_any_file_is_read_whole_or_refused(read, name, start, rest):
    with suppress(InputError):
        corpus = read(name, (start + rest).encode())
        documents = corpus.tokens if corpus.texts is None else corpus.texts
        assert len(documents) == len(corpus.metadata) == len(set(corpus.ids)) > 0


SOUND = pd.DataFrame({"text": ["one", "two"], "x": [1, 2]})
SOUND.to_excel(WORKBOOK := io.BytesIO(), index=False)
BINARY = {
    "a.csv.gz": gzip.compress(SOUND.to_csv(index=False).encode(), mtime=0),
    "a.parquet": SOUND.to_parquet(),
    "a.xlsx": WORKBOOK.getvalue(),
}


@seeded(60)
@given(st.sampled_from(list(BINARY)), st.floats(0, 1, exclude_max=True))
def test_a_file_that_was_cut_short_is_refused(read, name, share):
    with pytest.raises(InputError):
        read(name, BINARY[name][: int(share * len(BINARY[name]))])
