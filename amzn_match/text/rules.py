"""The rules that turn text into words, as data. Each model stores the rules it was trained with.

`text.normalizer` runs them in plain Python, and `model.text` in TensorFlow. Both cut a text at
ASCII white space into chunks, put a space on each side of a chunk, apply the steps, and take what
white space then separates as words. A step is a list:

    ["replace", pattern, rewrite]  in the syntax that RE2 and the `regex` package share
    ["translate", from, to]        character by character
    ["lower"]                      of ASCII letters
    ["case_fold"]                  Unicode's NFKC_Casefold
    ["normalize", form]            NFD or NFC
    ["when", pattern, steps]       only for chunks that hold the pattern, which has no \\p{...}

Chunks may be processed as the lines of one text, so no pattern may match a line break.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

Step = list[Any]


@dataclasses.dataclass(frozen=True)
class TextRules:
    steps: list[Step]
    unspaced_word: str
    """A pattern for a word of a script without spaces. Two in a row also make a BM25 term."""
    unspaced_ranges: list[list[int]]
    """Those scripts' code points, as [start, stop). Trigrams always cross between such words."""

    @classmethod
    def stored_in(cls, facts: Mapping[str, Any]) -> TextRules:
        return cls(**facts["text_rules"]) if "text_rules" in facts else FORMAT_2_RULES


def _replace(pattern: str, rewrite: str) -> Step:
    return ["replace", pattern, rewrite]


def _characters(first: int, count: int) -> str:
    return "".join(map(chr, range(first, first + count)))


_NOT_ASCII = r"[^\x00-\x7f]"
_NOT_TEXT = r"\p{P}\p{S}\p{Z}\x00-\x09\x0b-\x1f\x7f-\x9f\p{Cf}\p{Co}"
_NUMBER = r"\p{Nd}+(?:[.,/]\p{Nd}+)*"
# With a space after every word, the punctuation to drop is that which follows a space.
_DROP_PUNCTUATION = _replace(f" [{_NOT_TEXT}]+", " ")
_IDEOGRAPH_RANGES = [[0x3000, 0xA000], [0x20000, 0x110000]]


def _fold(omitted: str) -> list[Step]:
    """Folds case and width, and removes these marks and apostrophes."""
    return [
        # Folding would glue these to their neighbours: 1½ to 11/2, and Acme™ to acmetm.
        _replace("[¼-¾⅐-⅞]", r" \0"),
        _replace("[™℠]", " "),
        ["case_fold"],
        ["normalize", "NFD"],
        _replace(f"[{omitted}'\u2019\u02bc]", ""),
        ["normalize", "NFC"],
        _replace("\u2044", "/"),
    ]


_ACCENTS = "\u0300-\u036f"  # Kana and Indic marks lie outside this range.
FORMAT_2_RULES = TextRules(
    [
        ["when", _NOT_ASCII, _fold(_ACCENTS)],
        ["lower"],
        _replace("'", ""),
        _replace(
            rf"{_NUMBER}|[\p{{Katakana}}ー]+|[\p{{Han}}\p{{Hiragana}}]"
            rf"|[^\n{_NOT_TEXT}\p{{Nd}}\p{{Han}}\p{{Hiragana}}\p{{Katakana}}ー]+",
            r"\0 ",
        ),
        _DROP_PUNCTUATION,
    ],
    r"[\p{Han}\p{Hiragana}]",
    _IDEOGRAPH_RANGES,
)

# Arabic and Hebrew vowel marks, and the stroke that stretches an Arabic word.
_VOWEL_MARKS = "\u064b-\u065f\u0670\u0640\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
# Arabic, Persian, nine scripts of India, Thai, Lao, Burmese and Khmer.
_ZEROS = (0x660, 0x6F0, *range(0x966, 0xD67, 0x80), 0xE50, 0xED0, 0x1040, 0x17E0)
_SAME_LETTERS = {
    "øłıđðħŧ": "oliddht",
    "\u06cc\u0649\u06a9": "\u064a\u064a\u0643",  # Persian keyboards have their own yeh and kaf.
    "\u0629": "\u0647",  # Arabic's final teh is often typed as heh.
    "\u066b\u066c\u2212": ".,-",  # Arabic's decimal and thousands signs, and the minus sign.
    _characters(0x3041, 86): _characters(0x30A1, 86),  # Hiragana as katakana.
    **{_characters(zero, 10): "0123456789" for zero in _ZEROS},
}
# Each character of these scripts, with its marks, is a word. Pairs and trigrams join them up.
_UNSPACED = "\\p{Han}\\p{Hiragana}\\p{Katakana}ー가-힣ก-ฮะาเ-ๆກ-ຮະາເ-ໄက-ဪក-ឳ"
_UNSPACED_WORD = rf"[{_UNSPACED}]\p{{M}}*"
_LETTERS = rf"[^\n{_NOT_TEXT}\p{{Nd}}{_UNSPACED}]+"
_WORD_ENDS = r"([^\p{L}\p{N}\n])"
_THOUSANDS = r" ([1-9][0-9]{0,2})S([0-9]{3})(?:S([0-9]{3}))?(?:S([0-9]{3}))?"

_SYMBOLS = [
    # C++, S24+ and C#, but neither Black+Decker nor Item#.
    _replace(r"([\p{L}\p{N}])\+\+", r"\1plusplus"),
    _replace(rf"([\p{{L}}\p{{N}}])\+{_WORD_ENDS}", r"\1 plus\2"),
    _replace(rf"{_WORD_ENDS}([a-g])#{_WORD_ENDS}", r"\1\2sharp\3"),
    # .33 is 0.33, but no.33 is not. A group has one digit, so \10 is \1 and a zero.
    _replace(r"([^\p{L}\p{N}.,\n])\.([0-9])", r"\10.\2"),
    # -2.50 and +2.50, but not SC-141.
    _replace(r"([ (:=])-([0-9])", r"\1minus \2"),
    _replace(r"([ (:=])\+([0-9])", r"\1plus \2"),
]
_NUMBERS = [
    _replace(" ", "  "),  # Each number needs spaces of its own on both sides.
    # 12,000.5 and 12.000,5. A lone 12.000 could be either, and stays as it is.
    _replace(_THOUSANDS.replace("S", ",") + r"(\.[0-9]+)? ", r" \1\2\3\4\5 "),
    _replace(_THOUSANDS.replace("S", r"\.") + "(,[0-9]+) ", r" \1\2\3\4\5 "),
    _replace(r" ([1-9][0-9]{0,2})\.([0-9]{3})\.([0-9]{3}) ", r" \1\2\3 "),
    _replace(r" ([1-9][0-9]{0,2})\.([0-9]{3}) ", r" \1_\2 "),
    # 0,33 is 0.33, 2.50 is 2.5, and 2.0 is 2.
    _replace(r" ([0-9]+)[.,]([0-9]*[1-9])0* ", r" \1.\2 "),
    _replace(r" ([0-9]+)[.,]0+ ", r" \1 "),
    _replace("_", "."),
]
_FOLD = [
    *_fold(_ACCENTS + _VOWEL_MARKS),
    ["translate", "".join(_SAME_LETTERS), "".join(_SAME_LETTERS.values())],
    _replace("æ", "ae"),
    _replace("œ", "oe"),
    _replace("[\U0001f000-\U0001faff]", " "),  # Emoji, also those that Unicode has yet to name.
]
RULES = TextRules(
    [
        ["lower"],
        [
            "when",
            r"[^a-z0-9 \n]|[a-z][0-9]|[0-9][a-z]",
            [
                ["when", _NOT_ASCII, _FOLD],
                _replace("'", ""),
                ["when", r"[+#]|[^a-z0-9][-.][0-9]", _SYMBOLS],
                _replace(f"{_NUMBER}|{_UNSPACED_WORD}|{_LETTERS}", r"\0 "),
                _DROP_PUNCTUATION,
                ["when", "[.,]", _NUMBERS],
            ],
        ],
    ],
    _UNSPACED_WORD,
    [[0xE00, 0xF00], [0x1000, 0x10A0], [0x1780, 0x1800], [0xAC00, 0xD7A4], *_IDEOGRAPH_RANGES],
)
"""For new models: `Café SC-141 1½" 1,50mm` gives `cafe sc 141 1 1/2 1.5 mm`."""
