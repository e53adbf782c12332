import pytest

from amzn_match.errors import UserError
from tests.beam.stories import ga4

SHOP = "https://search.example"
TENT = {("tent", "100"): 1}
SEARCH = ga4(0, "view_search_results", search_term="tent")
BOUGHT = [ga4(20, "view_item", "100"), ga4(90, "purchase", "100")]


def test_faults_outside_search_do_not_refuse_a_sound_log(job):
    browsing = [ga4(n, "view_item", "200", visitor=f"b{n}") for n in range(40)]
    no_consent = [ga4(n, "view_item", "200", visitor=None) for n in range(60)]
    discontinued = [ga4(n, "view_item", "gone", visitor=f"b{n}") for n in range(10)]
    outbound = [ga4(n, "click", link_url="https://other.example") for n in range(200)]
    purchased, _, audit = job([SEARCH, *BOUGHT, *browsing, *no_consent, *discontinued, *outbound])
    assert (purchased, audit["orphans"]["click"]) == (TENT, 100)


@pytest.mark.parametrize("second", [0, 19.8, 20, 20.2])
def test_a_carousel_does_not_cancel_the_page_that_it_loads_with(job, second):
    carousel = ga4(second, "view_item_list", "200", "300", list_name="You may also like")
    assert job([SEARCH, carousel, *BOUGHT])[:2] == (TENT, {})


def test_a_choice_from_a_carousel_is_not_the_searchs(job):
    chosen = [
        ga4(40, "select_item", "200", list_name="Related"),
        ga4(40, "view_item", "200"),
        ga4(95, "purchase", "200"),
    ]
    assert job([SEARCH, *BOUGHT, *chosen])[0] == TENT


@pytest.mark.parametrize(
    ("address", "name", "query"),
    [
        ("/search?q=Wi-Fi", None, "wi-fi"),
        ("/de/suche/?q=zelt", "Produkte", "zelt"),
        ("/catalogsearch/result/?q=wool+socks", "Grid", "wool socks"),
        ("/?s=wool&post_type=product", None, "wool"),
        ("/recherche?q=Taille-M&s=laine", None, "laine"),
        ("/search?q=wool&s=price", None, "tent"),
        ("/results", "search_results", "tent"),
        ("/7-socks?q=Size-M", None, None),
        ("/socks?s=price", "Socks", None),
        ("/research-kits", None, None),
        ("/socks?utm_medium=search", None, None),
        ("/c/search-and-rescue", "Searchlights", None),
    ],
)
def test_which_lists_belong_to_search(job, address, name, query):
    search = ga4(0, "view_search_results", "100", search_term="tent")
    shown = ga4(30, "view_item_list", "200", list_name=name, page_location=SHOP + address)
    chosen = [ga4(40, "view_item", "200"), ga4(95, "purchase", "200")]
    assert job([search, *BOUGHT, shown, *chosen])[0] == TENT | (
        {(query, "200"): 1} if query else {}
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"search_term": "<Other>"},
        {"search_term": "(Redacted)"},
        {"search_term": "{search_term_string}"},
        {"search_term": "Size-M", "page_location": f"{SHOP}/7-socks?q=Size-M"},
    ],
)
def test_what_is_no_query_teaches_nothing(job, parameters):
    later = [
        ga4(30, "view_search_results", **parameters),
        ga4(40, "view_item", "200"),
        ga4(95, "purchase", "200"),
    ]
    assert job([SEARCH, *BOUGHT, *later])[0] == TENT


def test_the_ids_of_shopifys_google_app_are_explained(job):
    with pytest.raises(UserError, match="Its Merchant Center feed has them"):
        job([SEARCH, *(ga4(9, name, "shopify_DE_1_2") for name in ("view_item", "purchase"))])
