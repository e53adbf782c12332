"""What shoppers really type, against a shop without a log or a teacher."""

import csv

import numpy as np
import pytest
from rapidfuzz.distance import LCSseq

from amzn_match.config import DataSettings, TrainSettings
from amzn_match.retrieval.index import Index
from amzn_match.retrieval.ranking.ranker import ROW
from amzn_match.shop.simulation import write_shop
from amzn_match.stages.export import export
from amzn_match.stages.index import build_index
from amzn_match.stages.preprocess import preprocess
from amzn_match.stages.train import train

COLUMNS = ("product_id", "title", "brand", "size", "description", "ean", "units_sold")
PRODUCTS = [
    ("WX-TRP880-RED", "Summit tripod, red"),
    ("WX-TRP120-RED", "Pocket tripod, red"),
    ("QRST-AB-7", "Brass doorstop"),
    ("77", "Linen napkin"),
    ("A1-B2-C3-ZED409", "Cork coaster"),
    ("tripod", "Gift voucher"),
    ("ean", "Enamel mug", "", "", "", "0036000291452"),
    ("cake-carrot", "Carrot cake"),
    ("carrot-cake", "Cake carrot"),
    ("usb", "Lead USB to SATA"),
    ("sata", "Lead SATA to USB"),
    ("small", "Olive oil 0.75 l"),
    ("large", "Olive oil 75 l"),
    ("rice", "Basmati rice 500 g"),
    ("sack", "Basmati rice 5 kg"),
    ("brush", "Zahnbürste weich"),
    ("pump", "Hochdruckfahrradpumpe"),
    ("fan", "Tower fan Wi-Fi"),
    ("washer", "Slimline dishwasher"),
    ("caffeine", "Green tea, rich in caffeine"),
    ("decaf", "Caffeine-free green tea"),
    ("cord", "Hand vacuum with cord"),
    ("cordless", "Cordless hand vacuum"),
    ("console", "Zenbox - Playdeck 2 with 512GB, OLED screen and dock - White", "Zenbox"),
    ("case", "Case for Playdeck"),
    ("skins", "Skin for Zenbox, Playdeck and others"),
    ("charger", "Playdeck charger"),
    ("car", "Car charger"),
    ("necklace", "Silver necklace"),
    ("neckline", "Cotton top, wide neckline"),
    ("touch", "Touch stylus"),
    ("titled", "Juniper candle", "", "", "Smells of cedar"),
    ("described", "Cedar candle", "", "", "Smells of juniper"),
    ("slow", "Bamboo whisk", "", "", "", "", 2),
    ("popular", "Bamboo whisk", "", "", "", "", 900),
    ("slower", "Bamboo whisk", "", "", "", "", 1),
    *((f"clog{n}", f"Garden clogs, pattern {n}", "", 36 + n % 2) for n in range(12)),
]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queries")
    with open(write_shop(folder / "shop", searches=10)[1], encoding="utf-8") as file:
        others = {r["item_group_id"] or r["id"]: r["title"] for r in csv.DictReader(file)}.items()
    with open(catalog := folder / "catalog.csv", "w", newline="", encoding="utf-8") as file:
        rows = [(*row, *[""] * (len(COLUMNS) - len(row))) for row in (*PRODUCTS, *others)]
        csv.writer(file).writerows([COLUMNS, *rows])
    preprocess([], catalog, folder / "data", DataSettings(holdout=0))
    train(folder / "data", folder / "model", settings=TrainSettings(teacher="none"))
    build_index(export(folder / "model", folder / "export"), catalog, folder / "index")
    return Index.load(folder / "index")


def ids(index, query, **settings):
    return [hit.product_id for hit in index.search(query, **settings)]


FIRST = {
    "ids and codes": {
        **dict.fromkeys(["wx-trp880", "trp880", "WX TRP88", "tripod trp880"], "WX-TRP880-RED"),
        **dict.fromkeys(["qrst-ab", "QRST-AB-7"], "QRST-AB-7"),
        **dict.fromkeys(["36000291452", "036000291452", "00036000291452"], "ean"),
        "77": "77",
        "zed409": "A1-B2-C3-ZED409",
    },
    "word order": {
        "carrot cake": "cake-carrot",
        "cake carrot": "carrot-cake",
        "usb to sata": "usb",
        "sata to usb": "sata",
    },
    "quantities": {
        **dict.fromkeys(["olive oil 750ml", "olive oil 75 cl", "oil 0,75 litre"], "small"),
        "basmati 0.5kg": "rice",
        "basmati 5000 g": "sack",
    },
    "spellings": {
        "zahnbuerste": "brush",
        "pumpe": "pump",
        "fahrrad pumpe": "pump",
        "wifi fan": "fan",
        "dish washer": "washer",
    },
    "without": {"tea without caffeine": "decaf", "vacuum without a cord": "cordless"},
    "the main product": {"playdeck": "console", "playdeck case": "case"},
    "half-typed words": {"neckla": "necklace", "silver ne": "necklace", "cotton neckl": "neckline"},
    "fields": {"juniper candle": "titled", "cedar candle": "described"},
    "popularity": {"whisk": "popular"},
}


@pytest.mark.parametrize(("query", "wanted"), [p for kind in FIRST.values() for p in kind.items()])
def test_the_right_product_is_first_and_not_by_a_tie(index, query, wanted):
    first, *others = index.search(query, k=2)
    assert first.product_id == wanted
    assert all(other.score < first.score for other in others)


def test_an_id_that_is_a_word_does_not_hide_the_products_of_that_name(index):
    assert ids(index, "tripod")[0].startswith("WX")


def test_a_real_word_is_not_respelt(index):
    assert "touch" not in ids(index, "couch")
    assert not any("Speaker" in hit.title for hit in index.search("sneakers"))


def test_a_respelt_query_finds_what_the_right_spelling_does(index):
    assert index.search("headphomes", k=100) == index.search("headphones", k=100) != []


def test_a_space_ends_the_last_word(index):
    (typing, finished) = index.match(["silver ne", "silver ne "])
    assert "necklace" in [rewrite.words[-1].text for rewrite in typing.query.rewrites]
    assert finished.query.rewrites == [finished.query.literal]


def test_an_attributes_name_does_not_cut_the_results(index):
    assert set(ids(index, "clogs size 37", k=6)) == {f"clog{n}" for n in range(1, 12, 2)}


@pytest.mark.parametrize("query", ["lead usb to sata", "sata to usb lead", "to lead sata usb"])
def test_order_is_a_longest_common_subsequence(index, query):
    (match,) = index.match([query])
    for word in match.query.literal.words:
        word.idf = 1
    row = index.products.ids.to_list().index("usb")
    in_order = LCSseq.similarity(query.split(), ["lead", "usb", "to", "sata"]) / 4
    features = match.evidence(np.array([row])).features
    assert features[ROW["order"], 0] == pytest.approx(in_order - 1)
