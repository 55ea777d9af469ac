"""Query text reduced to what two spellings of one query share. Searching never uses this."""

import re
import unicodedata

# Scripts that are written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\U00020000-\U0003134f"
# Indic vowel signs belong to their word, though `\w` leaves them out.
_INDIC = "\u0900-\u0963\u0970-\u0dff"
UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_PIECE = re.compile(rf"[{_UNSPACED}]+|\d+|(?:[^\W\d_{_UNSPACED}]|[{_INDIC}])+")
_ASCII_PIECE = re.compile(r"[a-z]+|[0-9]+")
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f’]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


def pieces(text: str) -> list[str]:
    """Runs of letters or of digits, without case, accents or punctuation."""
    text = text.replace("'", "")
    if text.isascii():
        return _ASCII_PIECE.findall(text.lower())
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN_LETTERS)
    return _PIECE.findall(unicodedata.normalize("NFC", bare))


def plain_text(text: str) -> str:
    """The text without differences of case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
