"""A folder of files that are one document each."""

import docx
import pytest

from pyro_scholar import Corpus, InputError

pytestmark = pytest.mark.filterwarnings("error")


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name, encoding="utf-8")
    return folder


def test_every_kind_of_text_is_read_and_the_rest_is_accounted_for(tmp_path):
    texts = ["news/101", "news/a.txt", "news/b.TXT", "notes.md", "z.txt"]
    others = ["README.md", "about.csv", "logo.png", "z.pdf"]
    corpus = Corpus.read(write(tmp_path, *texts, *others, "news/._a.txt", "Thumbs.db"))
    assert list(corpus.ids) == corpus.texts == texts
    assert list(corpus.metadata.folder.fillna("?")) == ["news"] * 3 + ["?"] * 2
    assert corpus.account.left_out[0].where == f"files {str(others)[1:-1]}"


def test_word_files_give_their_paragraphs_and_tables(tmp_path):
    document = docx.Document()
    document.add_paragraph("One ").add_run("word")
    document.add_table(1, 1).cell(0, 0).text = "In a table"
    document.save(tmp_path / "a.docx")
    assert Corpus.read(write(tmp_path, "~$a.docx")).texts == ["One word\nIn a table\n"]
    with pytest.raises(InputError, match=r"b\.docx.* not a readable Word file"):
        Corpus.read(write(tmp_path, "b.docx"))


@pytest.mark.parametrize("others", [["d.pdf"], [f"{number}.html" for number in range(6)]])
def test_documents_that_cannot_be_read_are_refused(tmp_path, others):
    with pytest.raises(InputError, match=f"would not be read: '{others[0]}'"):
        Corpus.read(write(tmp_path, "a.txt", "b.txt", "c.txt", *others))


def test_linked_folders_are_read_once(tmp_path):
    write(tmp_path, "corpus/own/a.txt", "elsewhere/b.txt")
    for name, target in {"linked": "elsewhere", "again": "corpus/own", "loop": "corpus"}.items():
        (tmp_path / "corpus" / name).symlink_to(tmp_path / target)
    assert list(Corpus.read(tmp_path / "corpus").ids) == ["linked/b.txt", "own/a.txt"]


@pytest.mark.parametrize("end", ["txt", "csv"])
def test_no_encoding_is_advised_that_would_garble_the_other_files(tmp_path, end):
    (tmp_path / f"a.{end}").write_bytes("text\ncafé".encode("cp1252"))
    with pytest.raises(InputError, match="encoding='cp1252'"):
        Corpus.read(tmp_path)
    (tmp_path / f"b.{end}").write_bytes("text\ncafé".encode())
    with pytest.raises(InputError, match=f"a.{end}.* Save it as UTF-8.*'b.{end}'") as caught:
        Corpus.read(tmp_path)
    assert "encoding=" not in str(caught.value)


def test_a_table_with_a_note_or_two_is_still_a_table(tmp_path):
    (write(tmp_path, "codebook.md", "notes.md") / "data.csv").write_text("text\none")
    assert Corpus.read(tmp_path).texts == ["one"]


def test_a_text_of_one_long_line_is_no_table(tmp_path):
    (tmp_path / "a.txt").write_text("word " * 50_000)
    assert len(Corpus.read(tmp_path).texts[0]) == 250_000
