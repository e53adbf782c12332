import signal

import pytest
from playwright.sync_api import expect


@pytest.fixture
def page(server, open_page):
    return open_page(str(server.base_url))


def expect_what_shoppers_get(page, server, **asked):
    answer = server.get("/search", params={"k": 24, **asked}).json()
    expect(page.locator("#hits .title")).to_have_text([hit["title"] for hit in answer["hits"]])
    expect(page.get_by_role("status")).to_have_text(f"{answer['total']} results")


def test_it_shows_what_shoppers_get_with_facets_sorting_and_pages(page, server):
    expect_what_shoppers_get(page, server)
    page.get_by_label("Query").press_sequentially("shoes")
    expect_what_shoppers_get(page, server, q="shoes")
    expect(page.locator("#suggestions option").first).to_be_attached()
    assert page.locator("#hits img").first.evaluate("image => image.decode().then(() => true)")
    page.get_by_role("button", name="Next").click()
    expect_what_shoppers_get(page, server, q="shoes", offset=24)
    page.get_by_role("checkbox", name="Norrvik").click()
    page.get_by_role("checkbox", name="Tolland").click()
    page.get_by_label("Price to").fill("80")
    page.get_by_label("Price to").blur()
    page.get_by_label("Sort").select_option("price:asc")
    filters = ["brand=Norrvik", "brand=Tolland", "price<=80"]
    expect_what_shoppers_get(page, server, q="shoes", filter=filters, sort="price:asc")


def test_it_says_what_decided(page):
    for query, shown in {
        "wardrobbe under 200": "results for “wardrobe under 200”. The query asks for price<200",
        "pr1037": "The query is its part number",
        "couch": "For this query: chosen",
        "xqzvk wjpfb": "Nothing matched",
    }.items():
        page.get_by_label("Query").fill(query)
        expect(page.locator("main")).to_contain_text(shown)
    expect(page.locator("#hits li")).to_have_count(0)


def test_a_pasted_link_and_back_show_their_own_results(page, server):
    page.get_by_label("Query").fill("sofa")
    expect_what_shoppers_get(page, server, q="sofa")
    page.goto(f"{server.base_url}/#q=scarf&filter=size%3DM")
    expect_what_shoppers_get(page, server, q="scarf", filter="size=M")
    page.go_back()
    expect_what_shoppers_get(page, server, q="sofa")
    expect(page.get_by_label("Query")).to_have_value("sofa")


def test_on_a_phone_the_results_start_on_the_first_screen(server, open_page):
    page = open_page(f"{server.base_url}/#q=shoes", viewport={"width": 375, "height": 667})
    assert page.locator("#hits li").first.bounding_box()["y"] < 300
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_wrong_token_a_hung_server_and_a_stopped_one(server, serving, open_page):
    with serving(server.index_dir, env={"AMZN_MATCH_TOKEN": "a secret of some length"}) as own:
        page = open_page(str(own.base_url))
        problem, hits = page.locator("#problem"), page.locator("#hits li")
        expect(problem).to_contain_text("needs its token")
        for token, message in (("wrong", "That token is wrong."), ("a secret of some length", "")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(problem).to_have_text(message)
        expect(hits).to_have_count(24)
        own.process.send_signal(signal.SIGSTOP)
        try:
            page.keyboard.press("Enter")
            expect(problem).to_contain_text("not answering", timeout=20_000)
            expect(hits).to_have_count(0)
        finally:
            own.process.send_signal(signal.SIGCONT)
        page.keyboard.press("Enter")
        expect(hits).to_have_count(24)
    page.keyboard.press("Enter")
    expect(problem).to_contain_text("cannot be reached")


def test_a_title_with_a_script_stays_text(page, script_title):
    page.get_by_label("Query").fill("hammock script")
    expect(page.locator("#hits .title").first).to_have_text(script_title)
    assert page.evaluate("window.broken") is None
    assert page.locator("main script, .title img, main b").count() == 0


@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/rerank"])
def test_the_api_docs_examples_work_as_offered(page, path):
    page.get_by_role("link", name="API").click()
    page.get_by_text(path).first.click(timeout=20_000)
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"**{path}") as answer:
        page.get_by_role("button", name="Execute").click()
    assert answer.value.status == 200
