import pytest

from amzn_match.errors import UserError
from tests.beam.stories import ga4

SHOP = "https://search.example"
TENT = {("tent", "100"): 1}
SEARCH = ga4(0, "view_search_results", search_term="tent")
BOUGHT = [ga4(20, "view_item", "100"), ga4(90, "purchase", "100")]
BOUGHT_LATER = [ga4(40, "view_item", "200"), ga4(95, "purchase", "200")]


def test_faults_outside_search_do_not_refuse_a_sound_log(job):
    browsing = [ga4(n, "view_item", "200", visitor=f"b{n}") for n in range(40)]
    no_consent = [ga4(n, "view_item", "200", visitor=None) for n in range(60)]
    discontinued = [ga4(n, "view_item", "gone", visitor=f"b{n}") for n in range(10)]
    outbound = [ga4(n, "click", link_url="https://other.example") for n in range(200)]
    purchased, _, audit = job([SEARCH, *BOUGHT, *browsing, *no_consent, *discontinued, *outbound])
    assert (purchased, audit["orphans"]["click"]) == (TENT, 100)


def visit(term, *later, shown=()):
    """One visitor's search and purchase, and then these events. Many share a job, to save time."""
    events = [ga4(0, "view_search_results", *shown, search_term=term), *BOUGHT, *later]
    return [event | {"user_pseudo_id": term} for event in events]


def test_a_carousel_does_not_cancel_the_page_that_it_loads_with(job):
    seconds, records = {"before": 0, "just before": 19.8, "with": 20, "just after": 20.2}, []
    for term, second in seconds.items():
        carousel = ga4(second, "view_item_list", "200", "300", list_name="You may also like")
        records += visit(term, carousel)
    assert job(records)[:2] == ({(term, "100"): 1 for term in seconds}, {})


def test_a_choice_from_a_carousel_is_not_the_searchs(job):
    chosen = [
        ga4(40, "select_item", "200", list_name="Related"),
        ga4(40, "view_item", "200"),
        ga4(95, "purchase", "200"),
    ]
    assert job([SEARCH, *BOUGHT, *chosen])[0] == TENT


def test_which_lists_belong_to_search(job):
    lists = [
        ("/search?q=Wi-Fi", None, "wi-fi"),
        ("/de/suche/?q=zelt", "Produkte", "zelt"),
        ("/catalogsearch/result/?q=wool+socks", "Grid", "wool socks"),
        ("/?s=wool&post_type=product", None, "wool"),
        ("/recherche?q=Taille-M&s=laine", None, "laine"),
        ("/search?q=wool&s=price", None, "{term}"),
        ("/results", "search_results", "{term}"),
        ("/7-socks?q=Size-M", None, None),
        ("/socks?s=price", "Socks", None),
        ("/research-kits", None, None),
        ("/socks?utm_medium=search", None, None),
        ("/c/search-and-rescue", "Searchlights", None),
    ]
    records, expected = [], {}
    for number, (address, name, query) in enumerate(lists):
        shown = ga4(30, "view_item_list", "200", list_name=name, page_location=SHOP + address)
        records += visit(term := f"tent {number}", shown, *BOUGHT_LATER, shown=["100"])
        expected |= {(term, "100"): 1} | ({(query.format(term=term), "200"): 1} if query else {})
    assert job(records)[0] == expected


def test_what_is_no_query_teaches_nothing(job):
    searches = {
        "other": {"search_term": "<Other>"},
        "hidden": {"search_term": "(Redacted)"},
        "template": {"search_term": "{search_term_string}"},
        "filter": {"search_term": "Size-M", "page_location": f"{SHOP}/7-socks?q=Size-M"},
    }
    records = []
    for term, parameters in searches.items():
        records += visit(term, ga4(30, "view_search_results", **parameters), *BOUGHT_LATER)
    assert job(records)[0] == {(term, "100"): 1 for term in searches}


def test_the_ids_of_shopifys_google_app_are_explained(job):
    with pytest.raises(UserError, match="Its Merchant Center feed has them"):
        job([SEARCH, *(ga4(9, name, "shopify_DE_1_2") for name in ("view_item", "purchase"))])
