import shutil

import numpy as np
import pytest

from amzn_match.config import DataSettings, PublishSettings, SearchSettings, TrainSettings
from amzn_match.retrieval.index import Index
from amzn_match.shop.stock import SYNONYMS
from amzn_match.stages.export import export
from amzn_match.stages.index import build_index
from amzn_match.stages.preprocess import preprocess
from amzn_match.stages.train import train

MODES = ["semantic", "lexical", "hybrid"]


def titles(index, query, mode="hybrid", k=3, **settings):
    return [hit.title for hit in index.search(query, SearchSettings(mode, k, **settings))]


@pytest.mark.parametrize("mode", ["semantic", "hybrid"])
@pytest.mark.parametrize(
    ("query", "wanted"), [("sneakers", "Running Shoes"), ("wireles hedphones", "Headphones")]
)
def test_synonyms_and_typos_are_found(demo_index, mode, query, wanted):
    assert [wanted in title for title in titles(demo_index, query, mode)] == [True] * 3


def test_bm25_corrects_typos_as_other_engines_do(demo_index):
    assert titles(demo_index, "wireles hedphones", "lexical") == titles(
        demo_index, "wireless headphones", "lexical"
    )
    assert "Speaker" in titles(demo_index, "sneakers", "lexical")[0]


@pytest.mark.parametrize("mode", ["semantic", "hybrid"])
def test_learned_synonyms_are_neither_respelt_nor_cut_off(demo_index, mode):
    for kind, synonyms in SYNONYMS.items():
        for synonym in synonyms:
            found = titles(demo_index, synonym, mode, k=10)
            assert len(found) == 10, synonym
            assert sum(kind in title for title in found) >= 5, synonym
            assert kind in found[0] or mode == "semantic", synonym
    (match,) = demo_index.match(["red sneakers settee"])
    assert [word.text for word in match.query.rewrites[0].words] == ["red", "sneakers", "settee"]


@pytest.mark.parametrize("mode", MODES)
def test_nonsense_and_empty_text_match_nothing(demo_index, mode):
    for query in ("xqzvk wjpfb", "asdfghjkl", "zzzzzz"):
        assert titles(demo_index, query, mode) == []
    for query in ("", " ?! "):
        assert titles(demo_index, query, mode, cutoff=False) == []


@pytest.mark.parametrize("query", ["PR-1037", "pr1037", "sofa pr 1037", "00001"])
def test_an_exact_part_number_or_id_comes_first(demo_index, query):
    assert demo_index.search(query)[0].product_id == "00001"


def test_semantic_search_is_exact(demo_index):
    (match,) = demo_index.match(["blue jumper"])
    vectors = demo_index.stores.vectors.vectors.take(slice(None))
    expected = np.sort(vectors @ match.query.literal.vector)[::-1][:200]
    hits = demo_index.search("blue jumper", SearchSettings("semantic", 200, cutoff=False))
    np.testing.assert_allclose([hit.score for hit in hits], expected, atol=1e-6)


def test_a_higher_precision_returns_fewer(demo_index):
    loose, strict = (titles(demo_index, "sofa", "semantic", 800, precision=p) for p in (0.3, 0.9))
    assert len(loose) > len(strict)


def test_an_index_can_be_moved(demo, demo_index, tmp_path):
    moved = Index.load(shutil.copytree(demo[0] / "index", tmp_path / "elsewhere"))
    assert moved.search("couch") == demo_index.search("couch")


def fit(folder, logs, catalog, **settings):
    preprocess(logs, catalog, folder / "data", DataSettings(holdout=0))
    train(folder / "data", folder / "model", settings=TrainSettings(steps=120, **settings))
    build_index(export(folder / "model", folder / "export"), catalog, folder / "index")
    return Index.load(folder / "index")


def test_a_catalogue_alone_is_searched_in_any_language(write_csv, tmp_path):
    products = [
        "Camión de juguete rojo",
        "Zapatillas de correr para niño",
        "東京の観光ガイドブック",
        "京都の抹茶チョコレート",
        "ワイヤレスイヤホン 防水",
        "???",
        "รองเท้าวิ่งผู้ชาย",
        "남성용러닝운동화",
    ]
    index = fit(tmp_path, [], write_csv("c.csv", ("product_id", "title"), *enumerate(products)))
    queries = ["camion", "zapatilas nino", "東京", "抹茶", "いやほん", "รองเท้า", "운동화"]
    for mode in ("semantic", "hybrid"):
        assert [titles(index, query, mode, 1)[0] for query in queries] == [
            *products[:5],
            *products[6:],
        ]
    assert "???" not in titles(index, "camion", "semantic", 10)
    assert not index.encode("???", "product").any()


@pytest.mark.parametrize("learning_rate", [0, None])
def test_training_teaches_synonyms_in_any_language(write_csv, tmp_path, learning_rate):
    """The two names share no letters, and the last product of each kind is not in the log."""
    kinds = {
        "frigorífico": "nevera",
        "холодильник": "шкаф",
        "冷蔵庫": "フリッジ",
        "รองเท้า": "ชุดผม",
        "운동화": "스니커즈",
        "ثلاجة": "مبرد",
    }
    products = [(f"{kind}{number}", f"{kind} {number}") for kind in kinds for number in range(4)]
    events = [(f"{kinds[k]} {n}", f"{k}{n}", "purchase") for k in kinds for n in range(3)]
    log = write_csv("log.csv", ("query", "product_id", "event"), *events)
    catalog = write_csv("c.csv", ("product_id", "title"), *products)
    index = fit(tmp_path, [log], catalog, learning_rate=learning_rate)
    learned = [
        f"{kind} 3" in titles(index, synonym, "semantic", 4, cutoff=False)
        for kind, synonym in kinds.items()
    ]
    assert all(learned) if learning_rate is None else sum(learned) <= 3


def test_past_choices_lead_and_their_queries_stay_unreadable(small_shop, write_csv, tmp_path):
    secret = "gift for marguerite"
    rows = [(secret, "00100", "purchase", 1), ("sofa", "00007", "purchase", 9)]
    log = write_csv("log.csv", ("query", "product_id", "event", "count"), *rows)
    index = fit(tmp_path, [log], small_shop[1])
    assert index.search(secret.upper())[0].product_id == "00100"
    assert index.search("sofa")[0].product_id == "00007"
    for path in [*(tmp_path / "export").rglob("*"), *(tmp_path / "index").rglob("*")]:
        assert path.is_dir() or b"marguerite" not in path.read_bytes()

    changed = write_csv("new.csv", ("product_id", "title"), ("new", "Oak Sofa"), ("00100", "Lamp"))
    build_index(
        tmp_path / "export", changed, tmp_path / "index", publish=PublishSettings(force=True)
    )
    assert titles(Index.load(tmp_path / "index"), "sofa") == ["Oak Sofa"]
    assert titles(Index.load(tmp_path / "index"), secret)[0] == "Lamp"


@pytest.mark.parametrize("has_visitors", [True, False])
def test_one_visitors_words_are_never_spelt_out(small_shop, write_csv, tmp_path, has_visitors):
    forms = ["{}", "order {}", "sofa for {}", "{} lamp", "call {}", "{} please"]
    rows = [(form.format("wyndergast 5550177"), "00100", "a") for form in forms]
    rows += [(f"{color} chesterfield", "00007", color) for color in ("red", "blue", "grey", "oak")]
    header = ("query", "product_id", "visitor_id" if has_visitors else "other", "event")
    index = fit(
        tmp_path, [write_csv("log.csv", header, *((*r, "click") for r in rows))], small_shop[1]
    )
    files = [p for name in ("model", "export", "index") for p in (tmp_path / name).rglob("*")]
    stored = b"".join(path.read_bytes() for path in files if path.is_file())
    assert [w for w in (b"wyndergast", b"5550177", b"trigram\twyn") if w in stored] == []
    assert (b"chesterfield" in stored) == has_visitors
    words = ["chesterfield", "5550177", "chesterfields"]
    assert list(map(index.stores.encoder.tokenizer.knows, words)) == [True, False, False]
    assert index.search("chesterfield")[0].product_id == "00007"
