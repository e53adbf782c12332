import pytest

from amzn_match import Index, UserError
from amzn_match.stages.evaluate import evaluate


@pytest.fixture
def with_rules(demo, tmp_path):
    def load(text):
        (tmp_path / "rules.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return Index.load(demo[0] / "index", rules=tmp_path / "rules.txt")

    return load


def ids(index, query, **settings):
    return [hit.product_id for hit in index.page(query, k=1000, **settings).hits]


def test_a_file_of_solrs_works_as_it_is(with_rules, demo_index):
    index = with_rules(
        "\ufeff# Ours\r\nchesterfield, big seat, sofa\r\n\r\nScarf, a\\,b => beanie\r\n"
    )
    for query in ("chesterfields", "Big-Seat"):
        assert set(ids(index, query)) >= set(ids(demo_index, "sofa"))
    page = index.page("olive chesterfield")
    assert "Sofa, Olive" in page.hits[0].title
    assert (page.corrected_query, page.rules) == (
        None,
        ["line 2, [synonyms] chesterfield, big seat, sofa"],
    )
    assert all("Beanie" in hit.title for hit in index.search("slim scarf") + index.search("a,b"))
    assert ids(index, "beanie") == ids(demo_index, "beanie")


def test_pins_come_first_and_count_but_obey_filters(with_rules, demo_index):
    index = with_rules("[Pins]\nsofa, wardrobe => 00700, 00001-38, gone\n")
    assert ids(index, "Sofas") == ["00700", "00001", *ids(demo_index, "Sofas")]
    assert ids(index, "wardrobbe")[0] == "00700"
    page = index.page("sofa", offset=1, k=2, facets="department")
    assert [hit.product_id for hit in page.hits] == ids(index, "sofa")[1:3]
    assert (page.total, page.facets["department"]["Footwear"]) == (len(ids(index, "sofa")), 1)
    assert ids(index, "sofa", filter="department=Footwear") == ["00001"]
    assert (ids(index, "oak sofa"), index.rulebook.unknown_ids) == (
        ids(demo_index, "oak sofa"),
        ["gone"],
    )


def test_what_is_hidden_is_nowhere(with_rules, demo_index):
    index = with_rules(
        "[hide]\n* => brand=Norrvik\n*shoes* => in_stock=false\nsofa => 00700\n[pin]\nsofa => 00700"
    )
    for query in ("", "norrvik", "running shoes"):
        assert "Norrvik" not in index.page(query, facets="brand").facets["brand"]
    expected = ids(demo_index, "running shoes", filter="brand!=Norrvik,in_stock=true")
    assert ids(index, "running shoes") == expected
    assert "00700" not in ids(index, "sofa")
    assert "norrvik" in set(demo_index.suggest("norr")) - set(index.suggest("norr"))


def test_a_boost_reorders_the_same_results(with_rules, demo_index):
    index = with_rules("[boost]\n* => brand=Tolland ^1000\nsandals => color=Black ^0.001")
    for query in ("running shoes", ""):
        assert sorted(ids(index, query)) == sorted(ids(demo_index, query))
        assert {hit.fields["brand"] for hit in index.page(query, k=4).hits} == {"Tolland"}
    assert index.search("sandals", k=100, filter="brand=Norrvik")[-1].fields["color"] == "Black"


def test_a_redirect(with_rules):
    index = with_rules("[redirect]\n*return policy*, returns => /help?a=b,c")
    found = [index.page(query).redirect for query in ("Return", "your return policy?", "policy")]
    assert found == ["/help?a=b,c", "/help?a=b,c", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[pinn]\n", "line 1: There is no section"),
        ("[pin\nsofa => 1", "line 1: .* is not understood"),
        ("\n[pin]\nsofa -> 1", "line 3: .* takes `summer dress => ID"),
        ("* => brand=Acme ^2", "line 1: .* is not understood"),
        ("[boost]\nsofa => brand=Acme", "line 2"),
        ("[boost]\nsofa => 1 ^0", "line 2"),
        ("[hide]\nsofa* => 1", "line 2: A rule is for"),
        ("[hide]\n* => brnd=Acme", "line 2: The index has no attribute 'brnd'"),
        ("[redirect]\nsofa => javascript:alert(1)", "line 2"),
        ("sofa, couch".encode("utf-16"), "not in UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(with_rules, text, message):
    with pytest.raises(UserError, match=f"rules.txt.*{message}"):
        with_rules(text)


def test_evaluate_measures_the_rules(demo, write_csv, tmp_path):
    judged = write_csv(
        "q.csv", ("query", "docid", "rating"), ("sofa", "00700", 1), ("scarf", "00700", 1)
    )
    (tmp_path / "rules.txt").write_text("[pin]\nsofa => 00700")
    found = evaluate(demo[0] / "index", None, judged, tmp_path, rules=tmp_path / "rules.txt")
    assert [found["matching"][name]["MRR@5"]["mean"] for name in ("Hybrid", "Rules")] == [0, 0.5]
