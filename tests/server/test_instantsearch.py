"""Algolia's own client and widgets, in Chromium, on a storefront of another origin."""

import functools
import http.server
import json
import os
import shutil
import threading
import urllib.parse
from pathlib import Path

import pytest
from playwright.sync_api import expect

PATH = "/1/indexes/*/queries"
STOREFRONT = """<!doctype html><meta charset="utf-8">
<div id="box"></div><div id="stats"></div><div id="brands"></div><div id="range"></div>
<div id="sort"></div><div id="hits"></div><div id="pages"></div>
<script src="browser.umd.js"></script><script src="instantsearch.production.min.js"></script>
<script>
const hosts = [{url: location.hash.slice(1), protocol: "http", accept: "readWrite"}];
const searchClient = window["algoliasearch/lite"].liteClient("unused", "public", {hosts});
const search = instantsearch({indexName: "products", searchClient, insights: false});
const {configure, searchBox, stats, refinementList, rangeInput, sortBy, hits, pagination} =
  instantsearch.widgets;
const item = (hit, {html, components}) =>
  html`<p>${components.Highlight({hit, attribute: "title"})}</p><i>${hit.objectID}</i>`;
const items = ["products", "products_price_desc"].map((value) => ({value, label: value}));
search.addWidgets([
  configure({hitsPerPage: 4}), searchBox({container: "#box"}), stats({container: "#stats"}),
  refinementList({container: "#brands", attribute: "brand"}),
  rangeInput({container: "#range", attribute: "price"}), sortBy({container: "#sort", items}),
  hits({container: "#hits", templates: {item}}), pagination({container: "#pages"}),
]).start();
</script>"""


@pytest.fixture
def storefront(server, serving, open_page, service, tmp_path):
    scripts = Path(service("JS"))
    shutil.copy(scripts / "algoliasearch/dist/lite/builds/browser.umd.js", tmp_path)
    shutil.copy(scripts / "instantsearch.js/dist/instantsearch.production.min.js", tmp_path)
    (tmp_path / "index.html").write_text(STOREFRONT)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=os.fspath(tmp_path))
    keys = {"AMZN_MATCH_TOKEN": "a secret of some length", "AMZN_MATCH_SEARCH_KEY": "public"}
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{site.server_port}"
        with serving(server.index_dir, env=keys, allow_origin=origin) as client:
            yield open_page(f"{origin}/#{client.base_url.netloc.decode()}")
        site.shutdown()


@pytest.mark.services
def test_instantsearch_needs_no_adapter(storefront, server, script_title):
    def expect_ours(**asked):
        ours = server.get("/search", params={"q": "running shoes", "k": 4, **asked}).json()
        expect(storefront.locator("#hits i")).to_have_text([h["product_id"] for h in ours["hits"]])
        expect(storefront.locator("#stats")).to_contain_text(f"{ours['total']} results")
        return ours

    expect_ours(q="")
    storefront.get_by_role("searchbox").fill("running shoes")
    brands = expect_ours(facets="brand")["facets"]["brand"]
    expect(storefront.locator("#hits p").first.locator("mark")).to_have_text(["Running", "Shoes"])
    for brand in ("Norrvik", "Tolland"):
        item = storefront.locator("#brands li", has_text=brand)
        expect(item.locator(".ais-RefinementList-count")).to_have_text(str(brands[brand]))
        item.get_by_role("checkbox").click()
    filters = ["brand=Norrvik", "brand=Tolland"]
    expect_ours(filter=filters)
    expect(storefront.locator("#brands li")).to_have_count(len(brands))
    storefront.locator(".ais-RangeInput-input--min").fill("45")
    storefront.locator(".ais-RangeInput-submit").click()
    expect_ours(filter=(filters := [*filters, "price>=45"]))
    storefront.locator("#sort select").select_option("products_price_desc")
    expect_ours(filter=filters, sort="price:desc")
    storefront.get_by_label("Page 2", exact=True).click()
    expect_ours(filter=filters, sort="price:desc", offset=4)

    storefront.reload()
    storefront.get_by_role("searchbox").fill("hammock")
    expect(storefront.locator("#hits p").first).to_have_text(script_title)
    assert storefront.evaluate("window.broken") is None


def ask(server, **request):
    return server.post(PATH, content=json.dumps({"requests": [{"indexName": "shop"} | request]}))


def test_an_older_clients_parameters_and_its_own_tags(server):
    params = {
        "query": "hammock",
        "facets": '["brand"]',
        "tagFilters": "",
        "facetFilters": '["brand:-a,b=c"]',
    }
    (result,) = ask(server, params=urllib.parse.urlencode(params)).json()["results"]
    assert result["hits"][0]["objectID"] == "<b>1</b>"
    marked = result["hits"][0]["_highlightResult"]["title"]["value"]
    assert marked.startswith("<em>Hammock</em> &lt;script&gt;")


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"aroundLatLng": "1,2"}, "aroundLatLng: This is not supported"),
        ({"filters": "brand:Acme"}, "filters: This is not supported"),
        ({"type": "facet"}, "type: This is not supported"),
        ({"facetFilters": [["brand:A", "size:38"]]}, "OR only among a facet's values"),
        ({"facetFilters": ["size:38", "size:40"]}, "AND only across facets"),
        ({"indexName": "shop_weight_asc"}, "no attribute 'weight'"),
        ({"hitsPerPage": 1001}, "hitsPerPage"),
        ({"params": "facets=" + "[" * 100_000}, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_it_does_not_support_is_refused(server, request_, message):
    answer = ask(server, **request_)
    assert (answer.status_code, message in answer.json()["message"]) == (400, True), answer.text
