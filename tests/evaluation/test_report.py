"""The verdict, the checks of a live run, and the page in Chromium."""

import csv

import pytest
from playwright.sync_api import expect

from amzn_match import UserError
from amzn_match.stages.evaluate import evaluate


@pytest.fixture
def judged(demo, demo_index):
    """The held-out queries, and the right products of each."""
    lines = (demo[0] / "data/queries.tsv").read_text().splitlines()
    queries, right = dict(line.split("\t") for line in lines), {}
    for name, _, product, grade in map(
        str.split, (demo[0] / "data/qrels.txt").read_text().splitlines()
    ):
        right.setdefault(name, {}).update({product: int(grade)} if int(grade) else {})
    return queries, {name: sorted(own, key=own.get, reverse=True) for name, own in right.items()}


@pytest.fixture
def with_run(demo, tmp_path):
    def evaluate_with(rankings, score=lambda rank: -rank):
        lines = (
            f"{q} Q0 {p} {r} {score(r)} t\n"
            for q, own in rankings.items()
            for r, p in enumerate(own, 1)
        )
        (tmp_path / "run").write_text("".join(lines))
        files = demo[0] / "data/queries.tsv", demo[0] / "data/qrels.txt"
        return evaluate(demo[0] / "index", *files, tmp_path, live_run=tmp_path / "run")

    return evaluate_with


@pytest.fixture
def bm25(demo_index, judged):
    found = demo_index.search_all(list(judged[0].values()), mode="lexical", k=10)
    return {
        name: [hit.product_id for hit in hits] for name, hits in zip(judged[0], found, strict=True)
    }


@pytest.mark.parametrize(
    "score", [lambda rank: 0, lambda rank: rank], ids=["no scores", "distances"]
)
def test_a_short_partial_run_of_bm25_is_as_good_as_bm25(with_run, bm25, score):
    summary = with_run(dict(list(bm25.items())[::2]), score)
    live = summary["matching"]["Live"]
    assert set(live) == {"nDCG@10", "MRR@5"} and "Live" not in summary["ranking"]
    assert [live["nDCG@10"]["over_bm25"][end] for end in ("low", "high")] == [0, 0]
    for words in ("is generated", "lacks", "ranks were used", "at most 10 results"):
        assert any(words in warning for warning in summary["warnings"])


def test_a_run_of_other_ids_is_refused(with_run, bm25):
    with pytest.raises(UserError, match="100.0% of the results .* 'sku-0.* ids such as '00000'"):
        with_run({name: [f"sku-{product}" for product in own] for name, own in bm25.items()})


def test_repeats_of_two_queries_give_no_verdict(demo, tmp_path):
    texts = {f"q{n}": ("Couch", "couch!", "=nightstand")[n % 3] for n in range(600)}
    (tmp_path / "queries").write_text("".join(f"{name}\t{text}\n" for name, text in texts.items()))
    (tmp_path / "qrels").write_text("".join(f"q{n} 0 {270 + n % 60:05} 1\n" for n in range(600)))
    summary = evaluate(demo[0] / "index", tmp_path / "queries", tmp_path / "qrels", tmp_path)
    assert (summary["queries"], summary["distinct_queries"]) == (600, 2)
    assert summary["verdict"]["headline"] == "Too few queries for a verdict."
    assert 'class="better"' not in (tmp_path / "report.html").read_text()
    with open(tmp_path / "report_queries.csv") as file:
        rows = list(csv.DictReader(file))
    assert [(row["query"], row["lines"]) for row in rows] == [
        ("Couch", "400"),
        ("'=nightstand", "200"),
    ]
    mean = sum(float(row["Hybrid MRR"]) * int(row["lines"]) for row in rows) / 600
    assert mean == pytest.approx(summary["matching"]["Hybrid"]["MRR"]["mean"], abs=1e-4)


def test_the_page_answers_a_readers_questions(
    with_run, judged, bm25, demo_index, open_page, tmp_path
):
    queries, right = judged
    summary = with_run({name: [*dict.fromkeys(right[name] + bm25[name])][:10] for name in queries})
    page = open_page((tmp_path / "report.html").as_uri(), viewport={"width": 375, "height": 667})
    expect(page.locator("h1.worse")).to_have_text("Hybrid search is worse than your live engine.")
    expect(page.locator("#sources")).to_contain_text(
        "was purchased, in generated_log.csv, from 2025-01-01"
    )
    expect(page.locator("#sources")).to_contain_text(demo_index.model_fingerprint)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    cells = page.locator(".scroll").first.locator("tr td:first-of-type")
    assert all((box := cells.nth(row).bounding_box())["x"] + box["width"] < 375 for row in (0, 1))

    worst = page.locator(".losses b").first.inner_text().strip("“”")
    expect(page.locator("#queries summary b").first).to_have_text(worst)
    page.get_by_role("link", name="digits").first.click()
    expect(page.locator("#found")).to_contain_text(
        f"{summary['slices']['digits']['distinct_queries']} of"
    )
    page.get_by_label("Slice").select_option("")
    page.get_by_label("Query").fill("COUCH")
    page.locator("#queries summary").first.click()
    hits = demo_index.search("couch", k=100, cutoff=False)
    expect(page.locator("#queries ol").first.locator("li")).to_have_text(
        [hit.title for hit in hits[:5]]
    )
    title, hybrid, *_ = page.locator("#queries tr").nth(1).locator("td").all_inner_texts()
    assert hits[int(hybrid) - 1].title == title
    expect(page.locator("#unknown-words")).to_contain_text("couch")

    page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins.
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == 680


def test_the_cutoff_table_keeps_its_promise(demo, demo_index, judged, open_page):
    page, (queries, right) = open_page((demo[0] / "report.html").as_uri()), judged
    *_, kept = page.locator("#cutoffs tr", has_text="0.99").locator("td").all_inner_texts()
    found = demo_index.search_all(list(queries.values()), mode="semantic", precision=0.99, k=1000)
    passes = [
        p in {hit.product_id for hit in hits}
        for name, hits in zip(queries, found, strict=True)
        for p in right[name]
    ]
    assert float(kept.strip("%")) / 100 == pytest.approx(sum(passes) / len(passes), abs=0.01)
