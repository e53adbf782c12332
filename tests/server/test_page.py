import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")


@pytest.fixture
def page(server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        page, urls, errors = browser.new_page(), [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(str(server.base_url))
        yield page
        browser.close()
    assert (
        [url for url in urls if not url.startswith((str(server.base_url), "data:"))] == errors == []
    )


def test_typing_fills_three_columns(page):
    page.get_by_label("Query").press_sequentially("couch")
    expect(page.locator("#semantic .tokens").first).to_contain_text("couch → sofa")
    expect(page.locator("#hybrid .title").first).to_contain_text("Sofa")
    expect(page.locator("#hybrid .cut")).to_contain_text("Cut-off: cosine 0.")
    expect(page.locator("#lexical li")).to_have_text("No results")
    page.get_by_label("Filters").fill("weight=3")
    expect(page.get_by_role("alert")).to_contain_text("no attribute 'weight'")


def test_a_title_with_a_script_stays_text(page, script_title):
    page.get_by_label("Query").fill("hammock script")
    expect(page.locator("#lexical .title").first).to_have_text(script_title)
    assert page.evaluate("window.broken") is None
    assert page.locator("main script, main img, main b").count() == 0


def test_the_api_docs_need_no_outside_assets(page):
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/v1/embeddings").first).to_be_visible(timeout=20_000)
