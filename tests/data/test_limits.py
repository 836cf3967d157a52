"""Past a limit the refusal is clear, and comes within a cap on memory and processor time."""

import gzip
import io
import json
import os
import re
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from pyro_scholar.data import limits
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.errors import InputError

# One process pays for the imports, and each case runs in a fork of it under its own caps.
SERVER = """
import os, resource, sys
import numpy as np, openpyxl, pandas as pd, psutil, pyarrow.compute, pyarrow.parquet
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.data.metadata.formula import parse
from pyro_scholar.data.text.vectorizer import Preprocessing, Vectorizer
from pyro_scholar.errors import InputError

def count(*texts):
    return Vectorizer.fit(Corpus.from_texts(texts), Preprocessing(min_df=1))[1].matrix

assert "torch" not in sys.modules
for code in sys.stdin:
    if os.fork() == 0:
        memory = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        try:
            answer = f"gave {eval(code)}"
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        print(" ".join(answer.split())[:500], flush=True)
        os._exit(0)
    if status := os.wait()[1]:
        print(f"killed with status {status}", flush=True)
"""
MEBIBYTE = 2**20


@pytest.fixture(scope="module")
def capped():
    if sys.platform != "linux":
        pytest.skip("Only Linux enforces a cap on address space.")
    # Allocators and thread pools reserve address space by the gigabyte, which they never touch.
    frugal = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "1"}
    environment = os.environ | frugal | {"OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER], env=environment, **pipes) as server:

        def run(code):
            print(code, file=server.stdin, flush=True)
            return server.stdout.readline().strip()

        yield run


def long_line(path):
    path.write_bytes(b"text\n" + b"word " * 4_000_001)


def open_quote(path):
    path.write_bytes(b'id,text\n1,a\n2,"b\n' + (b"3," + b"word " * 200 + b"\n") * 21_000)


def long_file(path):
    path.mkdir()
    (path / "book.txt").write_bytes((b"word " * 200 + b"\n") * 21_000)


def wide(path):
    path.write_text("text," + ",".join(f"x{i}" for i in range(200_000)) + "\n")


def many_keys(path):
    path.write_text(json.dumps({"text": "a"} | {f"x{i}": 1 for i in range(100_000)}))


def fewer_keys(path):
    path.write_text("".join(f'{{"text": "a", "x{i}": 1}}\n' for i in range(9000)))


def long_cell(path):
    columns = {"text": ["a", "b"], "note": ["c", "word " * 4_000_001]}
    if path.suffix == ".json":
        path.write_text(json.dumps(columns))
    else:
        parquet.write_table(pa.table(columns), path)


def deep(path):
    path.write_text('{"text": ' + "[" * 200_000)


def packed(path):
    path.write_bytes(gzip.compress(b"text\n") + gzip.compress(b"a\n" * MEBIBYTE) * 2000)


def packed_sheet(path):
    openpyxl.Workbook().save(blank := io.BytesIO())
    with zipfile.ZipFile(blank) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            with new.open(name, "w") as member:
                member.writelines([b" " * MEBIBYTE] * 130 if "sheet1" in name else [old.read(name)])


def repeated_text(path, nested=False):
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 50_000), ["word " * 20_000])
    column = pa.ListArray.from_arrays([0, len(texts)], texts) if nested else texts
    parquet.write_table(pa.table({"text": column}), path, store_schema=False)


def repeated_token(path):
    repeated_text(path, nested=True)


def many_rows(path):
    part = pa.table({"text": pa.nulls(2**20, pa.string())})
    with parquet.ParquetWriter(path, part.schema) as writer:
        for _ in range(20):
            writer.write_table(part)


FILES = {
    "line.csv": (long_line, "Line 2 of .* 20,000,000 characters"),
    "quote.csv": (open_quote, "starts on line 3 .* 20,000,000 characters.* quote"),
    "folder": (long_file, "book.txt.* 20,000,000 characters"),
    "wide.csv": (wide, "10,000 columns"),
    "keys.jsonl": (many_keys, "10,000 columns"),
    "9000.jsonl": (fewer_keys, "different keys"),
    "cell.json": (long_cell, "'note' of item 2 .* 20,000,000 characters"),
    "cell.parquet": (long_cell, "'note' of row 2 .* 20,000,000 characters"),
    "deep.jsonl": (deep, "Line 1 .* not valid JSON"),
    "4GB.csv.gz": (packed, "unpacks to more than 128 MiB"),
    "sheet.xlsx": (packed_sheet, "unpacks to"),
    "5GB.parquet": (repeated_text, "unpacks to"),
    "tokens.parquet": (repeated_token, "unpacks to"),
    "rows.parquet": (many_rows, "unpacks to"),
}


@pytest.mark.parametrize("name", FILES)
def test_files(capped, tmp_path, name):
    write, message = FILES[name]
    write(tmp_path / name)
    assert re.match(f"InputError: .*{message}", capped(f"Corpus.read({str(tmp_path / name)!r})"))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("count('word', 'word ' * 4_000_001)", "document in row '1' .* 20,000,000 characters"),
        ("parse('a + ' * 10**7)", "10,000 characters"),
        ("parse('(' * 4000 + 'a' + ')' * 4000)", "20 nested"),
        ("parse('*'.join(f'x{i}' for i in range(100)))", "formula has more than"),
        ("parse(':'.join(['(' + '+'.join(f'x{i}' for i in range(80)) + ')'] * 6))", "250 terms"),
        (
            "Design.fit('C(a):C(b):C(c)', pd.DataFrame("
            "np.random.default_rng(0).integers(2000, size=(20_000, 3)), columns=list('abc')))",
            "limit is 200,000",
        ),
    ],
)
def test_values(capped, code, message):
    assert re.match(f"InputError: .*{message}", capped(code))


def test_a_document_at_the_limit_is_counted(capped):
    assert capped("count('word ' * 4_000_000).data") == "gave [4000000]"


def test_no_text_takes_quadratic_time(capped):
    units = ["a", "a.", "a@", "a'", "<", "<a ", "<a b=", "<!--", "<script>", "&", "&a", "a-", "é"]
    texts = f"*(unit * 100_000 for unit in {units!a})"
    assert capped(f"count('word', {texts}).shape[0]") == "gave 14"


def test_a_workbooks_cells_count_as_unpacked(monkeypatch, tmp_path):
    book = openpyxl.Workbook()
    for row in [["text"], *[["word " * 6000]] * 100]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert len(Corpus.read(tmp_path / "a.xlsx")) == 100
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", MEBIBYTE)
    with pytest.raises(InputError, match="unpacks to"):
        Corpus.read(tmp_path / "a.xlsx")
