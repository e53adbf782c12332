import csv
import shutil

import numpy as np
import pytest

from amzn_match import Index, UserError
from amzn_match.retrieval import vector_index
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
                [h.score for h in wanted], abs=1e-5
            )


def test_an_update_equals_a_full_build(demo, index_dir, rows, write_csv, tmp_path, caplog):
    header, first, second, *others = rows
    changes = [[second[0], "Zither ZX-9000", *second[2:]], ["new", "Velvet Hammock", *first[2:]]]
    deletions = write_csv("gone.csv", ["product_id"], [first[0]], ["never there"])
    caplog.set_level("INFO", "amzn_match")
    update_index(index_dir, write_csv("changes.csv", header, *changes), deletions)
    assert f"Encoded 2 of {len(rows) - 1} products" in caplog.text

    whole = write_csv("whole.csv", header, *others, *changes)
    build_index(demo[0] / "export", whole, tmp_path / "full")
    index = Index.load(index_dir)
    queries = ["zx9000", "velvet hamock", "red sneakers", first[1], second[1], first[0]]
    assert_alike(index, Index.load(tmp_path / "full"), queries)
    assert index.search("zx9000")[0].product_id == second[0]
    assert first[0] not in index.products["product_id"].to_pylist()

    build_index(demo[0] / "export", demo[0] / "shop/generated_catalog.csv", index_dir)
    assert caplog.text.count("Encoded 2 of") == 2
    assert_alike(Index.load(index_dir), Index.load(demo[0] / "index"), queries)


def test_deleting_alone_and_deleting_everything(index_dir, rows, write_csv):
    with pytest.raises(UserError, match="every product"):
        update_index(index_dir, deletions=write_csv("all.csv", *rows))
    update_index(index_dir, deletions=write_csv("most.csv", *rows[:-1]))
    assert [hit.product_id for hit in Index.load(index_dir).search(rows[-1][1])] == [rows[-1][0]]


def test_a_large_catalogue_is_searched_through_codes(demo, demo_index, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_index, "MAX_EXACT_PRODUCTS", 100)
    build_index(demo[0] / "export", demo[0] / "shop/generated_catalog.csv", tmp_path / "index")
    index = Index.load(tmp_path / "index")
    assert index.vectors.codes is not None
    assert_alike(index, demo_index, ["blue jumper", "wireles hedphones"])


def test_filters_and_variants(demo, write_csv, tmp_path):
    build_index(demo[0] / "export", write_csv("feed.csv", *FEED), tmp_path / "index")
    index = Index.load(tmp_path / "index")
    cases = {
        "in_stock=true": {"sofa", "table"},
        "In Stock=no": {"chair"},
        "brand=acme,category=seating": {"chair"},
        "brand=Birch, Inc.,brand=Acme,in_stock=1": {"sofa", "table"},
        "brand=nobody": set(),
    }
    for mode in MODES:
        for wanted, expected in cases.items():
            hits = index.search("oak", mode=mode, filter=wanted, cutoff=False)
            assert {hit.product_id for hit in hits} == expected
    with pytest.raises(UserError, match="no attribute 'colour'. It has: availability, brand"):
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
    assert Index.load(tmp_path / "index").products["variants"][-1].as_py() == ["S-200"]


@pytest.mark.parametrize("mode", ["semantic", "hybrid"])
def test_a_filter_far_from_the_query_still_gives_k(demo_index, rows, mode):
    name, value = rows[0][-1], rows[-1][-1]
    having = {row[0] for row in rows if row[-1] == value}
    hits = demo_index.search(rows[1][1], mode=mode, k=20, cutoff=False, filter=f"{name}={value}")
    assert len(hits) == len({hit.product_id for hit in hits} & having) == 20


def test_another_models_vectors_are_refused(demo_index, index_dir):
    vector = demo_index.encode("couch")
    expected = demo_index.search("couch", mode="semantic")
    assert demo_index.search_vector(vector, demo_index.model_fingerprint) == expected
    with pytest.raises(UserError, match="of model 0123"):
        demo_index.search_vector(vector, "0123")
    np.save(index_dir / "vectors.npy", np.load(index_dir / "vectors.npy")[:, ::-1])
    with pytest.raises(UserError, match="vectors.npy was altered"):
        Index.load(index_dir)


def test_an_index_holds_no_pickle(index_dir):
    for path in index_dir.glob("*.np[yz]"):
        loaded = np.load(path, allow_pickle=False)
        assert path.suffix == ".npy" or all(loaded[name].dtype != object for name in loaded)
    assert not any(p.read_bytes()[:1] == b"\x80" for p in index_dir.iterdir() if p.is_file())
