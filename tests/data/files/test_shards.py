"""A folder of tables reads as the one table that they were cut from."""

import pandas as pd
import pytest

import pyro_scholar as ps

pytestmark = pytest.mark.filterwarnings("error")
WHOLE = pd.DataFrame(
    {
        "id": [f"d{row}" for row in range(30, 0, -1)],
        "text": [f"text number {row}" for row in range(30)],
        "age": range(30),
        "party": ["left", "right", "none"] * 10,
    }
)
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "txt": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
}


def write(folder, frame=WHOLE, ends=("csv",) * 3, change=lambda last: last):
    parts = frame[:7], frame[7:20], change(frame[20:])
    for number, part, end in zip((2, 9, 10), parts, ends, strict=True):
        WRITERS[end](part, folder / f"part-{number}.{end}")
    return folder


def assert_whole(corpus):
    assert list(corpus.ids) == list(WHOLE["id"])
    assert corpus.texts == list(WHOLE["text"])
    assert corpus.typed_metadata().to_dict("list") == WHOLE.drop(columns="text").to_dict("list")


@pytest.mark.parametrize("ends", [*([end] * 3 for end in WRITERS), ["parquet", "csv", "jsonl"]])
def test_shards_follow_the_numbers_in_their_names(tmp_path, ends):
    assert_whole(ps.Corpus.read(write(tmp_path, ends=ends)))


def test_columns_may_differ_in_order_and_case(tmp_path):
    write(tmp_path, change=lambda last: last.iloc[:, ::-1].rename(columns=str.title))
    assert_whole(ps.Corpus.read(tmp_path))


def test_rows_with_no_ids_are_numbered_through_the_whole(tmp_path):
    assert list(ps.Corpus.read(write(tmp_path, WHOLE.drop(columns="id"))).ids) == list(range(30))


def test_an_empty_shard_and_the_marks_of_other_programs_are_passed_over(tmp_path):
    for name in ("_SUCCESS", ".part-2.csv.crc", "README.txt", "part-3.csv"):
        (write(tmp_path) / name).write_text("")
    WHOLE[:0].to_csv(tmp_path / "part-5.csv", index=False)
    assert_whole(ps.Corpus.read(tmp_path))


def test_decimal_commas_are_decided_on_for_the_whole(tmp_path):
    (tmp_path / "a.csv").write_text("text;x\none;1,5\n")
    (tmp_path / "b.csv").write_text("text;x\ntwo;1.200\nthree;2,500\n")
    assert ps.Corpus.read(tmp_path).metadata["x"].tolist() == [1.5, 1200, 2.5]


def test_a_leading_zero_in_one_shard_makes_codes_of_all(tmp_path):
    (tmp_path / "a.csv").write_text("text,zip\none,90210\n")
    (tmp_path / "b.csv").write_text("text,zip\ntwo,02134\n")
    assert ps.Corpus.read(tmp_path).metadata["zip"].tolist() == ["90210", "02134"]


def test_sparks_unfinished_work_is_not_read(tmp_path):
    (attempt := write(tmp_path) / "_temporary/0/task_1").mkdir(parents=True)
    WHOLE.to_csv(attempt / "part-0.csv", index=False)
    assert_whole(ps.Corpus.read(tmp_path))


def test_a_blank_shard_leaves_long_numbers_whole(tmp_path):
    codes = [10**18 + 1, 10**18 + 2]
    pd.DataFrame({"text": "a", "user": codes}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"text": "a", "user": [float("nan")]}).to_parquet(tmp_path / "b.parquet")
    assert ps.Corpus.read(tmp_path).metadata["user"].tolist()[:2] == codes


def test_a_key_that_a_json_shard_lacks_is_blank_unless_it_is_the_id(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "one"}')
    (tmp_path / "b.jsonl").write_text('{"text": "two", "party": "left"}')
    assert ps.Corpus.read(tmp_path).metadata["party"].fillna("").tolist() == ["", "left"]
    (tmp_path / "c.jsonl").write_text('{"text": "three", "id": 3}')
    with pytest.raises(ps.InputError, match="has the column 'id'"):
        ps.Corpus.read(tmp_path)


def test_the_account_names_what_is_left_out_by_its_file(tmp_path):
    for name in ("codebook.pdf", "notes.txt"):
        (write(tmp_path) / name).write_text("Some notes")
    with (tmp_path / "part-9.csv").open("a") as file:
        file.write(",Total,,\n")
    assert_whole(corpus := ps.Corpus.read(tmp_path))
    assert str(corpus.account).splitlines() == [
        "Read 31 rows (separator ',').",
        "Left out 2 files not among the tables (files 'codebook.pdf', 'notes.txt').",
        "Left out 1 row of totals (line 15 of part-9.csv).",
    ]


def test_folders_that_are_named_for_a_value_give_its_column(tmp_path):
    WHOLE.to_parquet(tmp_path, partition_cols=["party"], index=False)
    found = ps.Corpus.read(tmp_path).metadata.set_index("id")["party"]
    assert found.to_dict() == WHOLE.set_index("id")["party"].to_dict()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda last: last.drop(columns="age"), r"part-2.csv' and .*part-10.csv' has the column"),
        (lambda last: last.assign(more=1), "has the column 'more'"),
        (lambda last: last.replace("d1", "d23"), r"part-9.csv' and .*part-10.csv' both .* 'd23'"),
    ],
)
def test_shards_that_disagree_are_named(tmp_path, change, message):
    with pytest.raises(ps.InputError, match=message):
        ps.Corpus.read(write(tmp_path, change=change))
