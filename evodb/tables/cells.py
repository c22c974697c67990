"""What one cell of text can mean."""

import re
import unicodedata
from collections.abc import Iterable

_SPREADSHEET_ERRORS = {
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"),
    *("#getting_data", "#blocked!", "#unknown!", "#field!", "#connect!", "#busy!", "#python!"),
    "#error!",
}
MISSING = {"", "?", "na", "n/a", "n.a.", "nan", "null", "<na>"} | _SPREADSHEET_ERRORS
# Among words these are values, as in the classes + and -.
MISSING_NUMBER = MISSING | {"-", "--", "–", "—", ".", "none", "missing"}

# A thousand times larger under one decimal mark than under the other.
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def _number_pattern(mark: str) -> re.Pattern[str]:
    """Numbers whose decimal mark is `mark`, perhaps with their thousands marked too."""
    thousands = "," if mark == "." else "."
    whole = rf"\d+|[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+"
    digits = rf"({whole})([{mark}]\d+)?"
    if mark == ".":
        digits += r"|\d+\.|\.\d+"
    return re.compile(rf"[+-]?({digits})([eE][+-]?\d+)?|[+-]?(?i:inf|infinity)")


_NUMBER = {mark: _number_pattern(mark) for mark in ".,"}
_PLAIN = {
    ".": str.maketrans("", "", ", '’"),
    ",": str.maketrans(",", ".", ". '’"),
}
_ASCII_NUMERALS = str.maketrans("０１２３４５６７８９．，＋－−", "0123456789.,+--")


def tidy(cell: str) -> str:
    """The cell without padding or single quotes around it, and with composed accents."""
    text = cell.strip().strip("\0\ufeff\u200b")
    if len(text) > 1 and text[0] == text[-1] == "'":
        text = text[1:-1]
    return unicodedata.normalize("NFC", text)


def fold(cell: str) -> str:
    """A form in which spellings that differ only in case, width or spacing are equal."""
    return " ".join(unicodedata.normalize("NFKC", tidy(cell)).casefold().split())


def numeral(cell: str) -> str:
    """The cell with plain spaces, digits and signs. NFKC would turn 10² into 102."""
    text = " ".join(tidy(cell).split())
    return text if text.isascii() else text.translate(_ASCII_NUMERALS)


def number(text: str, mark: str) -> float | None:
    """The value of a numeral whose decimal mark is `mark`, if it is a number."""
    return float(text.translate(_PLAIN[mark])) if _NUMBER[mark].fullmatch(text) else None


def is_number(cell: str) -> bool:
    text = numeral(cell)
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def is_word(cell: str) -> bool:
    """Whether the cell holds something, and that is not a number."""
    return not is_number(cell) and fold(cell) not in MISSING_NUMBER


def decimal_marks(numerals: Iterable[str]) -> set[str]:
    """The decimal marks that these prove to be in use: 1,5 proves one, and 1,500 does not."""
    marks = set()
    for text in numerals:
        point, comma = _NUMBER["."].fullmatch(text), _NUMBER[","].fullmatch(text)
        if point and not comma:
            marks.add(".")
        elif comma and not point:
            marks.add(",")
    return marks
