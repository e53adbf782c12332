import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.features.text import normalize


def normalized(text):
    return normalize(tf.constant([text])).numpy()[0].decode()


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
        ("ｶﾞｲﾄﾞブック東京の", "ガイドブック 東 京 の"),
        ("हिन्दी 한국어 ΣΟΦΟΣ", "हिन्दी 한국어 σοφοσ"),
        (b"bad\xffbyte", "bad byte"),
        ("", ""),
        (" ?! ", ""),
    ],
)
def test_normalize(text, words):
    assert normalized(text) == words


@given(st.text(st.characters(codec="utf-8"), max_size=30))
def test_any_text_gives_single_spaced_words_without_the_joiner(text):
    words = normalized(text)
    assert words == " ".join(words.split())
    assert "#" not in words


@given(st.text(st.characters(codec="ascii")))
def test_ascii_reads_alike_beside_other_letters(text):
    plain, mixed = normalize(tf.constant([text, f"{text} é"])).numpy()
    assert mixed == (plain + b" e").strip()
