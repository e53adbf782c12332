"""Pages, totals, facets and variants, against a plain reading of the demo's generated feed."""

import collections
import csv
import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from amzn_match import Index, UserError
from amzn_match.stages.index import build_index

EVERYTHING = 10_000
SIGNS = {
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
QUERIES = st.sampled_from(
    [
        "",
        "shoes",
        "red sneakers",
        "black",
        "norrvik",
        "couch",
        "wireles hedphones",
        "pr1037",
        "zzqx",
    ]
)
SEARCHES = st.fixed_dictionaries(
    {
        "query": QUERIES,
        "mode": st.sampled_from(["hybrid", "hybrid", "semantic", "lexical"]),
        "cutoff": st.sampled_from([True, True, False]),
    }
)
CONDITIONS = st.lists(
    st.tuples(st.just("price"), st.sampled_from(list(SIGNS)), st.sampled_from([40, 56.95, 90]))
    | st.tuples(st.just("size"), st.sampled_from(["=", "!="]), st.sampled_from(["38", "44", "M"]))
    | st.tuples(
        st.just("brand"), st.sampled_from(["=", "!="]), st.sampled_from(["Norrvik", "Tolland"])
    )
    | st.tuples(st.just("in_stock"), st.just("="), st.sampled_from(["true", "false"])),
    max_size=3,
)


@pytest.fixture(scope="module")
def variants(demo):
    by_product = collections.defaultdict(list)
    with open(demo[0] / "shop/generated_catalog.csv") as file:
        for row in csv.DictReader(file):
            row["price"] = float(row["price"].split()[0])
            row["in_stock"] = str(row["availability"] == "in_stock").lower()
            by_product[row["item_group_id"] or row["id"]].append(row)
    return by_product


def passes(variant, conditions):
    allowed = collections.defaultdict(set)
    for name, sign, value in conditions:
        if sign == "=":
            allowed[name].add(value)
        elif not SIGNS[sign](variant[name], value):
            return False
    return all(variant[name] in values for name, values in allowed.items())


def as_filters(conditions):
    return ["".join(map(str, condition)) for condition in conditions]


def ids(page):
    return [hit.product_id for hit in page.hits]


@given(SEARCHES, CONDITIONS, st.sampled_from([None, "price:asc", "size:desc"]), st.integers(23, 90))
def test_pages_of_any_size_add_up_to_one_list(demo_index, search, conditions, sort, k):
    search = search | {"filter": as_filters(conditions), "sort": sort}
    whole = demo_index.page(**search, k=EVERYTHING)
    pages = [demo_index.page(**search, k=k, offset=at) for at in range(0, whole.total + 1, k)]
    assert [hit for page in pages for hit in page.hits] == whole.hits
    assert {page.total for page in pages} == {len(set(ids(whole)))} == {len(whole.hits)}
    if not sort:
        scores = [hit.score for hit in whole.hits]
        assert scores == sorted(scores, reverse=True)


@given(SEARCHES, CONDITIONS)
def test_filters_and_facets_agree_with_the_catalogue(demo_index, variants, search, conditions):
    results = ids(demo_index.page(**search, k=EVERYTHING))
    passing = {p: [v for v in variants[p] if passes(v, conditions)] for p in results}
    passing = {product: own for product, own in passing.items() if own}
    names, filters = ["brand", "size", "in_stock"], as_filters(conditions)
    page = demo_index.page(**search, k=EVERYTHING, filter=filters, facets=names)
    assert sorted(ids(page)) == sorted(passing)
    for name in names:
        values = (value for own in passing.values() for value in {v[name] for v in own} if value)
        assert page.facets[name] == collections.Counter(values)
    prices = [variant["price"] for own in passing.values() for variant in own]
    assert page.bounds == ({"price": {"min": min(prices), "max": max(prices)}} if prices else {})
    for hit in page.hits:
        (shown,) = (
            v for v in passing[hit.product_id] if v["id"] == (hit.variant_id or hit.product_id)
        )
        assert (hit.fields["price"], hit.fields.get("size", "")) == (shown["price"], shown["size"])

    others = [each for each in filters if not each.startswith("size")]
    counts = demo_index.page(**search, filter=filters, facets="size", multi_select=True).facets
    for size, count in counts["size"].items():
        assert demo_index.page(**search, filter=[*others, f"size={size}"]).total == count


@given(SEARCHES, CONDITIONS, st.booleans())
def test_sorting_keeps_the_set_and_shows_the_variant(demo_index, variants, search, conditions, up):
    search = search | {"filter": as_filters(conditions), "k": EVERYTHING}
    page = demo_index.page(**search, sort="price:asc" if up else "price:desc")
    assert sorted(ids(page)) == sorted(ids(demo_index.page(**search)))
    own = ([v["price"] for v in variants[p] if passes(v, conditions)] for p in ids(page))
    expected = sorted(map(min if up else max, own), reverse=not up)
    assert [hit.fields["price"] for hit in page.hits] == expected


def test_a_hit_shows_the_variant_that_was_asked_for_or_is_in_stock(demo_index, variants):
    assert {hit.fields["size"] for hit in demo_index.search("running shoes size 42")} == {"42"}
    assert demo_index.search("00003-44")[0].variant_id == "00003-44"
    for hit in demo_index.search("running shoes", k=30):
        assert hit.fields["in_stock"] == any(
            v["in_stock"] == "true" for v in variants[hit.product_id]
        )


@pytest.fixture(scope="module")
def large(demo, tmp_path_factory):
    """More sofas than a search has candidates, and cheap things that only mention one."""
    rows = [(n, f"Hearthly {n} Sofa", "", f"Brand {n % 700}", 300 + n) for n in range(2500)]
    rows += [(f"c{n}", "Sofa Cover", "", "", 9) for n in range(5)]
    rows += [(f"o{n}", "Pillow Cover", "", "", 9) for n in range(5)]
    rows += [(f"s{n}", "Wool Scarf", "For the sofa", "", 5) for n in range(5)]
    rows += [(f"v{n}", "Vitamins for women over 50", "", "", 5) for n in range(2)]
    folder = tmp_path_factory.mktemp("large")
    with open(folder / "c.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "title", "description", "brand", "price"), *rows])
    build_index(demo[0] / "export", folder / "c.csv", folder / "index")
    return Index.load(folder / "index")


def test_results_reach_past_the_candidates_but_not_to_what_is_barely_related(large):
    page = large.page("sofa", sort="price:asc", k=2)
    assert (page.total, ids(page)) == (2500, ["0", "1"])
    pages = [large.page("sofa", k=900, offset=at) for at in (0, 900, 1800)]
    assert sorted(int(name) for page in pages for name in ids(page)) == list(range(2500))
    assert sorted(ids(large.page("sofa", filter="brand=Brand 699"))) == ["1399", "2099", "699"]
    assert set(ids(large.page("sofa cover"))[:5]) == {f"c{n}" for n in range(5)}


def test_browsing_without_variants_counts_and_sorts_what_passes(large):
    page = large.page(filter="price>=2000", sort="price:desc", facets="brand", k=2)
    assert page.facets["brand"] == collections.Counter(
        f"Brand {n % 700}" for n in range(1700, 2500)
    )
    assert (page.total, ids(page)) == (800, ["2499", "2498"])
    assert page.bounds == {"price": {"min": 2000, "max": 2799}}


def test_a_synonym_finds_more_than_its_neighbours(large):
    assert large.page("couch").total > 500


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("sofa under 305", ["price<305"]),
        ("sofa UNDER $1,299.50!", ["price<1299.5"]),
        ("up to 1.000 € sofa", ["price<=1000"]),
        ("sofa between 310 and 320", ["price>=310", "price<=320"]),
        ("sofa $310-$320", ["price>=310", "price<=320"]),
        ("sofa unter 400", ["price<400"]),
        ("sofa under 50 inch", []),
        ("sofa 310-320", []),
        ("vitamins over 50", []),
    ],
)
def test_a_price_in_the_query_becomes_a_filter(large, query, expected):
    page = large.page(query)
    assert page.inferred_filters == expected
    if expected:
        assert page.hits == large.page("sofa ", filter=expected).hits != []
    assert large.page(query, as_typed=True).inferred_filters == []


def test_a_price_alone_browses_and_a_blank_query_only_on_a_page(large):
    assert (large.page("under 6").total, large.page().total, large.search(" ")) == (7, 2517, [])


@pytest.mark.parametrize("mode", ["hybrid", "lexical"])
def test_the_corrected_query_and_a_search_as_typed(demo_index, mode):
    page = demo_index.page("USB-C hedphonez", mode=mode)
    assert page.corrected_query == "USB-C headphones"
    assert demo_index.page(page.corrected_query, mode=mode).corrected_query is None
    typed = demo_index.page("hedphonez", mode="lexical", as_typed=True)
    assert (typed.total, typed.corrected_query) == (0, None)


def test_the_filters_are_listed_and_others_refused(demo_index, variants):
    filters = demo_index.filters()
    assert set(filters) == {"price", "in_stock", "currency", "department", "brand", "color", "size"}
    assert filters["price"]["min"] == min(v["price"] for own in variants.values() for v in own)
    assert filters["department"]["values"]["Footwear"] == 120
    for wrong, message in (
        ({"sort": "brand:asc"}, "brand holds no numbers"),
        ({"sort": "price"}, "Try price:asc"),
        ({"facets": "image"}, "no attribute 'image'"),
        ({"filter": "price<cheap"}, "with a number"),
    ):
        with pytest.raises(UserError, match=message):
            demo_index.page("zzqx", **wrong)


@given(
    st.sampled_from(["running shoes", "norrvik wool", "Alder & F", "usb-c sp"]), st.integers(1, 13)
)
def test_every_suggestion_has_results(demo_index, text, length):
    suggestions = demo_index.suggest(text[:length])
    assert len(set(suggestions)) == len(suggestions) > 0 or text[:length].endswith(" ")
    assert all(demo_index.page(each).total for each in suggestions)


def test_suggestions_come_from_the_catalogue(demo_index):
    assert "running shoes" in demo_index.suggest("runn")
    assert "alder & finch" in demo_index.suggest("fin")
    assert demo_index.suggest("zzqx") == demo_index.suggest("") == []


def test_only_a_query_of_many_visitors_is_suggested(call, write_csv, tmp_path):
    catalog = write_csv("c.csv", ("id", "title"), ("1", "Dome tent"), ("2", "Camping stove"))
    rows = [("Tent for festivals", "1", "click", f"visitor {n}") for n in range(12)]
    rows += [("tent for jane doe", "1", "click", f"visitor {n % 4}") for n in range(40)]
    rows += [("tent for nobody", "1", "click", "")] * 40
    log = write_csv("l.csv", ("query", "product_id", "event", "visitor_id"), *rows)
    assert (
        call("fit", logs=log, catalog=catalog, output_dir=tmp_path, holdout=0, steps=20).returncode
        == 0
    )
    assert Index.load(tmp_path / "index").suggest("tent f") == ["tent for festivals"]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "index").rglob("phrases*"))
    assert b"jane" not in stored


def test_the_command_shows_a_page(demo, demo_index, run):
    flags = {"filter": "price<70", "sort": "price:desc", "facets": "brand", "offset": 2, "k": 1}
    page = demo_index.page("runming shoes", **flags)
    lines = run("search", index_dir=demo[0] / "index", query="runming shoes", **flags).stdout
    assert lines.splitlines()[1].split()[::2][:2] == ["3", page.hits[0].product_id]
    assert f"{page.total} results.\nSearched for 'running shoes'" in lines
    assert "brand: {} ({})".format(*next(iter(page.facets["brand"].items()))) in lines
    assert "in_stock  " in run("search", "--list_filters", index_dir=demo[0] / "index").stdout


def test_a_busy_filter_is_remembered_while_one_off_ones_are_forgotten(demo_index):
    def select(condition):
        return demo_index.offers.select(None, (condition,))

    busy, first = select("in_stock=true"), select("price<1")
    for limit in range(2, 200):
        select(f"price<{limit}")
        assert select("in_stock=true") is busy
    assert select("price<1") is not first
