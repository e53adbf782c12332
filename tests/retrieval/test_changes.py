import csv
import os
import shutil

import numpy as np
import pytest

from amzn_match import Index, UserError
from amzn_match.artifacts.index_versions import live_version
from amzn_match.config import PublishSettings
from amzn_match.retrieval.build.catalog import read_products
from amzn_match.retrieval.stores import vector_index
from amzn_match.stages.evaluate import evaluate
from amzn_match.stages.index import build_index, update_index

MODES = ["semantic", "lexical", "hybrid"]
FEED = [
    ("id", "title", "item_group_id", "brand", "product_type", "availability"),
    ("S-100", "Oak Sofa", "sofa", "Birch, Inc.", "Home > Seating", "out_of_stock"),
    ("S-200", "Oak Sofa", "sofa", "Birch, Inc.", "Home > Seating", "in_stock"),
    ("chair", "Oak Chair", "", "Acme", "Home > Seating", "out_of_stock"),
    ("table", "Oak Table", "", "ACME", "Home > Tables", "in_stock"),
]


@pytest.fixture
def index_dir(demo, tmp_path):
    return shutil.copytree(demo[0] / "index", tmp_path / "index")


@pytest.fixture
def rows(demo):
    return list(csv.reader((demo[0] / "shop/generated_catalog.csv").read_text().splitlines()))


def assert_alike(index, expected, queries):
    for mode in MODES:
        for query in queries:
            found, wanted = (each.search(query, mode=mode) for each in (index, expected))
            assert [hit[:2] for hit in found] == [hit[:2] for hit in wanted]
            assert [hit.score for hit in found] == pytest.approx(
                [h.score for h in wanted], abs=1e-4
            )


def test_an_update_equals_a_full_build(demo, index_dir, rows, write_csv, tmp_path, caplog):
    header, *others, first, second = rows  # These two have no variants.
    changes = [[second[0], "Zither ZX-9000", *second[2:]], ["new", "Velvet Hammock", *first[2:]]]
    deletions = write_csv("gone.csv", ["product_id"], [first[0]], ["never there"])
    caplog.set_level("INFO", "amzn_match")
    update_index(index_dir, write_csv("changes.csv", header, *changes), deletions)
    assert "Encoded 810 products, after 2 changes" in caplog.text

    whole = write_csv("whole.csv", header, *others, *changes)
    build_index(demo[0] / "export", whole, tmp_path / "full")
    index = Index.load(index_dir)
    queries = ["zx9000", "velvet hamock", "red sneakers", first[1], second[1], first[0]]
    assert_alike(index, Index.load(tmp_path / "full"), queries)
    assert index.search("zx9000")[0].product_id == second[0]
    assert first[0] not in index.products.ids.to_list()

    build_index(demo[0] / "export", write_csv("again.csv", *rows), index_dir)
    assert caplog.text.count("after 2 changes") == 2
    assert_alike(Index.load(index_dir), Index.load(demo[0] / "index"), queries)


def test_deleting_alone_and_deleting_everything(index_dir, rows, write_csv):
    rows = [("id", "title"), *((row[3] or row[0], row[1]) for row in rows[1:])]
    with pytest.raises(UserError, match="every product"):
        update_index(index_dir, deletions=write_csv("all.csv", *rows))
    update_index(
        index_dir, deletions=write_csv("most.csv", *rows[:-1]), publish=PublishSettings(force=True)
    )
    assert [hit.product_id for hit in Index.load(index_dir).search(rows[-1][1])] == [rows[-1][0]]


def test_a_large_catalogue_is_searched_through_codes(demo, demo_index, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_index, "MAX_EXACT_PRODUCTS", 100)
    build_index(demo[0] / "export", demo[0] / "shop/generated_catalog.csv", tmp_path / "index")
    index = Index.load(tmp_path / "index")
    assert index.stores.vectors.codes is not None
    assert_alike(index, demo_index, ["blue jumper", "wireles hedphones"])


def test_filters_and_variants(demo, write_csv, tmp_path):
    build_index(demo[0] / "export", write_csv("feed.csv", *FEED), tmp_path / "index")
    index = Index.load(tmp_path / "index")
    cases = {
        "in_stock=true": {"sofa", "table"},
        "In Stock=no": {"chair", "sofa"},
        "brand=acme,category=seating": {"chair"},
        "brand=Birch, Inc.,brand=Acme,in_stock=1": {"sofa", "table"},
        "brand=nobody": set(),
        "brand!=acme,availability=in_stock": {"sofa"},
    }
    for mode in MODES:
        for wanted, expected in cases.items():
            hits = index.search("oak", mode=mode, filter=wanted, cutoff=False)
            assert {hit.product_id for hit in hits} == expected
    with pytest.raises(UserError, match="no attribute 'colour'. It has: in_stock, brand"):
        index.search("oak", filter="colour=red")

    assert index.search("s200")[0].product_id == "sofa"
    judged = write_csv("q.csv", ("query", "docid", "rating"), ("sofa", "S-200", 3))
    assert (
        evaluate(tmp_path / "index", None, judged, tmp_path)["matching"]["Hybrid"]["MRR"]["mean"]
        == 1
    )
    gone, sofa = write_csv("gone.csv", ["id"], ["S-100"]), write_csv("sofa.csv", FEED[0], FEED[2])
    with pytest.raises(UserError, match="names the variant S-100"):
        update_index(tmp_path / "index", deletions=gone)
    with pytest.raises(UserError, match="leaves out the variant S-100"):
        update_index(tmp_path / "index", sofa)
    update_index(tmp_path / "index", sofa, gone)
    assert read_products(live_version(tmp_path / "index"))["variants"][-1].as_py() == ["S-200"]


@pytest.mark.parametrize("mode", ["semantic", "hybrid"])
def test_a_filter_far_from_the_query_still_gives_k(demo_index, rows, mode):
    name, value = rows[0][2], rows[-1][2]
    having = {row[0] for row in rows if row[2] == value}
    hits = demo_index.search(rows[1][1], mode=mode, k=20, cutoff=False, filter=f"{name}={value}")
    assert len(hits) == len({hit.product_id for hit in hits} & having) == 20


def test_another_models_vectors_are_refused(demo_index, index_dir):
    vector = demo_index.encode("couch")
    expected = demo_index.search("couch", mode="semantic")
    assert demo_index.search_vector(vector, demo_index.model_fingerprint) == expected
    with pytest.raises(UserError, match="of model 0123"):
        demo_index.search_vector(vector, "0123")
    path = live_version(index_dir) / "vectors.codes.npy"
    np.save(path, np.load(path)[:, ::-1])
    with pytest.raises(UserError, match="vectors.codes.npy was altered"):
        Index.load(index_dir)


def test_an_index_holds_no_pickle(index_dir):
    for path in index_dir.rglob("*.np[yz]"):
        loaded = np.load(path, allow_pickle=False)
        assert path.suffix == ".npy" or all(loaded[name].dtype != object for name in loaded)
    assert not any(
        p.read_bytes()[:1] == b"\x80" for p in live_version(index_dir).iterdir() if p.is_file()
    )


def test_a_filter_that_is_not_understood_is_refused(demo, write_csv, tmp_path):
    rows = [
        ("id", "title", "brand", "price", "weight", "in_stock"),
        ("1", "Sofa", "Acme", 50, "<1 t", 1),
    ]
    build_index(demo[0] / "export", write_csv("c.csv", *rows), tmp_path / "index")
    index = Index.load(tmp_path / "index")
    assert len(index.search("sofa", filter="weight=<1 t")) == 1
    filters = """price=<50 price=10..50 brand==Acme -brand=Acme brand=Acme|Birch in_stock=maybe
        brand<>Acme price=>50 brand~Acme"""
    for wanted in filters.split():
        with pytest.raises(UserError, match="not understood|true or false|number"):
            index.search("sofa", filter=wanted)


def test_a_barcode_finds_its_product_also_after_it_changes(demo, write_csv, tmp_path):
    header, folder = ("id", "title", "ean"), tmp_path / "index"
    rows = [("a", "Oak Sofa", "4006381333931"), ("b", "Lamp", "")]
    build_index(demo[0] / "export", write_csv("c.csv", header, *rows), folder)
    assert Index.load(folder).search("4006381333931")[0].product_id == "a"
    update_index(folder, write_csv("d.csv", header, ("b", "Lamp", "0012345678905")))
    assert Index.load(folder).search("0012345678905")[0].product_id == "b"


def test_an_update_removes_what_is_hidden_or_named_in_both_files(demo, write_csv, tmp_path):
    header, folder = ("Handle", "Title", "Variant SKU", "Status"), tmp_path / "index"
    rows = [(name, f"{name} sofa", name.upper(), "active") for name in ("ash", "elm", "oak", "yew")]
    build_index(demo[0] / "export", write_csv("c.csv", header, *rows), folder)

    def after(changes, deletions):
        update_index(
            folder, write_csv("a.csv", header, *changes), write_csv("b.csv", ["id"], *deletions)
        )
        return Index.load(folder).products.ids.to_list()

    assert after([], []) == ["ash", "elm", "oak", "yew"]
    assert after([(*rows[0][:3], "archived")], []) == ["elm", "oak", "yew"]
    assert after([rows[1]], [["elm"]]) == ["oak", "yew"]
    assert after([], [["oak"]]) == ["yew"]


def test_the_later_of_an_update_and_a_catalogue_counts(demo, index_dir, rows, write_csv, caplog):
    caplog.set_level("INFO")
    rows = [rows[0], *reversed(rows[1:])]  # The last ones have no variants.
    catalog, (renamed, recalled) = write_csv("c.csv", *rows), (rows[1][0], rows[2][0])
    changes = [[name, "Zither", *rows[1][2:]] for name in (renamed, "added")]
    update_index(index_dir, write_csv("a.csv", rows[0], *changes))
    update_index(index_dir, deletions=write_csv("b.csv", ["id"], [recalled]))

    def after_indexing():
        build_index(demo[0] / "export", catalog, index_dir)
        products = Index.load(index_dir).products
        titles = dict(zip(products.ids.to_list(), products.titles.to_list(), strict=True))
        return [titles.get(name) for name in (renamed, "added", recalled)]

    assert after_indexing() == after_indexing() == ["Zither", "Zither", None]
    assert "Keeping the update of 3 products" in caplog.text
    os.utime(catalog)
    assert after_indexing() == [rows[1][1], None, rows[2][1]]
    assert "newer than the update of 3 products" in caplog.text
