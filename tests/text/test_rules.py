import itertools
import json
import sys
import unicodedata

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.model.text import normalize
from amzn_match.text.normalizer import Normalizer
from amzn_match.text.rules import FORMAT_2_RULES, RULES, TextRules

# As a manifest stores them.
BOTH = [TextRules(**json.loads(json.dumps(vars(rules)))) for rules in (RULES, FORMAT_2_RULES)]
PLAIN = [Normalizer(rules) for rules in BOTH]


def in_tensorflow(texts, rules=RULES):
    return [text.decode() for text in normalize(tf.constant(texts, tf.string), rules).numpy()]


def normalized(text):
    return PLAIN[0].normalize([text])[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Chocolate  MILK!", "chocolate milk"),
        ("Straße", "strasse"),
        ("ＸＢＯＸ３６０", "xbox 360"),
        ("no\u00a0break\u3000space", "no break space"),
        ("cafe\u0301 Camión", "cafe camion"),
        ("Men's men’s", "mens mens"),
        ("1.5mm 15mm", "1.5 mm 15 mm"),
        ('1-1/2" 1½ in.', "1 1/2 1 1/2 in"),
        ("#SC-141 sc141", "sc 141 sc 141"),
        ("2x4x8", "2 x 4 x 8"),
        ("Acme™ 🙂 drill", "acme drill"),
        ("ｶﾞｲﾄﾞ東京の", "ガ イ ド 東 京 ノ"),
        ("हिन्दी 한국어 ΣΟΦΟΣ", "हिन्दी 한 국 어 σοφοσ"),
        ("C++ C# Item# Black+Decker S24+", "cplusplus csharp item black decker s 24 plus"),
        ("(-2.50) +.75 no.33 10-12", "minus 2.5 plus 0.75 no 33 10 12"),
        ("1,234.50 1.234,50 1.234.567 12.000 1.2.30", "1234.5 1234.5 1234567 12.000 1.2.30"),
        ("", ""),
        (" ?! ", ""),
    ],
)
def test_normalize(text, words):
    assert [normalized(text)] == in_tensorflow([text]) == [words]


@given(st.text(st.characters(codec="utf-8"), max_size=30))
def test_any_text_gives_single_spaced_words_without_the_joiner(text):
    words = normalized(text)
    assert words == " ".join(words.split())
    assert "#" not in words


@pytest.mark.parametrize(
    "texts",
    [
        ("C", "C++", "C#"),
        ("S24", "S24+"),
        ("-2.50", "+2.50", "2.50"),
        (".33 l", "33 l"),
        ("1.05", "1.5", "15"),
        ("12.000", "12"),
    ],
)
def test_what_differs_stays_apart(texts):
    assert len(set(map(normalized, texts))) == len(texts)


@pytest.mark.parametrize(
    "texts",
    [
        (".33", "0,33", "0.33", "0,330"),
        ("12,000", "12000", "12,000.00"),
        ("2.5", "2.50", "2,5", "٢٫٥"),
        ("۱۲۸", "١٢٨", "128", "๑๒๘"),
        ("كِتَاب", "كتاب", "کتاب"),
        ("りんご", "リンゴ", "ﾘﾝｺﾞ"),
        ("Søren Łódź ışık", "soren lodz isik"),
    ],
)
def test_what_is_the_same_is_merged(texts):
    assert len(set(map(normalized, texts))) == 1


@pytest.mark.parametrize(
    ("word", "text", "other"),
    [
        ("รองเท้า", "รองเท้าวิ่งผู้ชาย", "เท้ารอง"),
        ("운동화", "남성운동화를", "화동운"),
        ("イヤホン", "ワイヤレスイヤホンの", "ホンイヤ"),
    ],
)
def test_a_word_is_found_within_unspaced_text(word, text, other):
    own, within, unrelated = map(
        set, PLAIN[0].with_pairs(PLAIN[0].split([word, text, other])).by_text()
    )
    assert own <= within and not own <= unrelated


def test_an_old_model_keeps_its_old_rules():
    assert PLAIN[1].normalize(["C++ .33 2,50 ガイドの ø"]) == ["c 33 2,50 ガイド の ø"]


def test_tensorflow_takes_bytes_that_are_not_text():
    assert in_tensorflow([b"bad\xffbyte"]) == ["bad byte"]


def known_to_both():
    """Python and TensorFlow have different releases of Unicode, and differ on what one lacks."""
    characters = map(chr, range(sys.maxunicode + 1))
    known = [c for c in characters if unicodedata.category(c) not in ("Cn", "Cs")]
    any_class = r"[\pL\pM\pN\pP\pS\pZ\pC]"
    return list(itertools.compress(known, tf.strings.regex_full_match(known, any_class).numpy()))


ASSIGNED = known_to_both()


@pytest.mark.parametrize("number", [0, 1], ids=["new rules", "old rules"])
def test_both_executors_agree_on_every_character(number):
    texts = [
        f"{c} a{c}1{c}5 {c}ก" for c in ASSIGNED if unicodedata.category(c) != "Co" or c < "\ue002"
    ]
    pairs = zip(
        texts, PLAIN[number].normalize(texts), in_tensorflow(texts, BOTH[number]), strict=True
    )
    assert len(texts) > 149_000
    assert [text for text, plain, ops in pairs if plain != ops] == []


TRICKY = st.sampled_from([*"0015.,,++#-'( \n\tac/_", *"é\u0301\u200d\u00a0½ßあ東กั한ب\u064e۲"])
TEXT = st.lists(TRICKY | TRICKY | st.sampled_from(ASSIGNED), max_size=14).map("".join)


@given(st.lists(TEXT, max_size=40))
def test_both_executors_agree_on_any_texts(texts):
    for rules, plain in zip(BOTH, PLAIN, strict=True):
        assert plain.normalize(texts) == in_tensorflow(texts, rules)
    assert PLAIN[0].normalize(texts) == list(map(normalized, texts))
