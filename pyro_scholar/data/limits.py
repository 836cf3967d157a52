"""Limits on what is read, so that a damaged or mistaken file is refused before memory runs out."""

from pyro_scholar.errors import InputError

MAX_CHARACTERS = 20_000_000  # in a document, a cell or a line. Long novels have 3 million.
MAX_COLUMNS = 10_000
# Text packs to about a fifth of its size. Only a file that is past both of these is refused.
MAX_UNPACKED_BYTES = 128 * 2**20
MAX_UNPACKED_RATIO = 100
# A key that a row of JSON lacks takes memory all the same. Again, a file must be past both.
MAX_SPARSE_CELLS = 2**24
MAX_CELLS_FOR_A_VALUE = 100


def too_long(what: str, advice: str = "Split long documents into parts.") -> InputError:
    return InputError(
        f"{what} has more than {MAX_CHARACTERS:,} characters, which is the limit. {advice}"
    )


def check_columns(count: int, where: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{where} has more than {MAX_COLUMNS:,} columns, which is the limit. Keep the text "
            "and the metadata that you need. For word counts, use Corpus.from_counts."
        )


def check_blanks(cells: int, values: int, where: str) -> None:
    if cells > max(MAX_SPARSE_CELLS, MAX_CELLS_FOR_A_VALUE * values):
        raise InputError(
            f"The rows of {where} have so many different keys that their table has more than "
            f"{MAX_SPARSE_CELLS:,} cells, nearly all blank, which is the limit. Keep the text and "
            "the keys that you need, or put the others in one object inside each row."
        )


def check_unpacked(size: int, packed: int, where: str) -> None:
    if size > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed):
        raise InputError(
            f"{where} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB and more than "
            f"{MAX_UNPACKED_RATIO} times its own size, which is the limit. If that is as it "
            "should be, save it as plain CSV or JSON Lines."
        )
