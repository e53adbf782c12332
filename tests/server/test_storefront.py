"""What a shop's pages, its merchandisers and its stock system ask of the server."""

import os
import shutil
import signal

import cohere
import httpx
import pytest

from amzn_match.stages.index import update_index
from tests.waiting import wait_for

TOKEN, KEY, SHOP = "a secret of some length", "public", "https://shop.example"
KEYS = {"AMZN_MATCH_TOKEN": TOKEN, "AMZN_MATCH_SEARCH_KEY": KEY}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_a_page_over_http_is_the_page_in_python(server, demo_index):
    asked = {
        "filter": ["size=38", "price<90"],
        "sort": "price:desc",
        "facets": "brand,size",
        "offset": 3,
    }
    answer = server.get("/search", params={"q": "runming shoes", **asked}).json()
    page = demo_index.page("runming shoes", **asked)
    assert [hit["variant_id"] for hit in answer["hits"]] == [hit.variant_id for hit in page.hits]
    for name in ("total", "facets", "bounds", "corrected_query"):
        assert answer[name] == getattr(page, name)
    assert server.get("/suggest?q=runn").json() == {"suggestions": demo_index.suggest("runn")}
    assert server.get("/filters").json()["filters"]["size"] == demo_index.filters()["size"]


def test_highlighted_text_is_escaped(server):
    (hit, *_) = server.get("/search?q=hammocks script&highlight=true").json()["hits"]
    assert hit["highlighted_title"].startswith("<mark>Hammock</mark> &lt;<mark>script</mark>&gt;")
    assert "<" not in hit["highlighted_title"].replace("<mark>", "").replace("</mark>", "")


def test_the_search_key_only_searches_and_only_the_shop_may_read_it(demo, serving, server, run):
    with serving(demo[0] / "index", env=KEYS, allow_origin=f"{SHOP}/") as client:
        client.headers.update(bearer(KEY))
        for path in ("/search?q=sofa", "/search", "/suggest?q=so", "/filters"):
            answer = client.get(path, headers={"Origin": SHOP})
            assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (
                200,
                SHOP,
            )
        for path in ("/metrics", "/status", "/search?q=sofa&explain=true"):
            assert client.get(path).status_code == 403
        assert client.patch("/products/00001", json={"price": 1}).status_code == 403
        assert client.get("/search?q=sofa&filter=availability=in_stock").status_code == 400
        elsewhere = client.get("/search", headers={"Origin": "https://other.example"})
        assert "access-control-allow-origin" not in elsewhere.headers
        preflight = {"Origin": SHOP, "Access-Control-Request-Method": "GET", "Authorization": ""}
        assert client.options("/search", headers=preflight).status_code == 200
    assert server.patch("/products/00001", json={"price": 1}).status_code == 403
    same = run("serve", index_dir=demo[0] / "index", env=dict.fromkeys(KEYS, TOKEN))
    assert (same.returncode, "is public" in same.stderr) == (1, True)


def test_a_change_reaches_all_workers_and_survives_a_kill_and_a_switch(
    demo, serving, start, write_csv, tmp_path
):
    folder = shutil.copytree(demo[0] / "index", tmp_path / "index")

    def offers(client):
        headers = bearer(TOKEN) | {"Connection": "close"}
        answers = (client.get("/search?q=00001-40&k=1", headers=headers).json() for _ in range(12))
        return {
            (a["hits"][0]["fields"]["price"], a["hits"][0]["fields"]["in_stock"]) for a in answers
        }

    process = start("serve", index_dir=folder, port=0, env=KEYS | {"TMPDIR": str(tmp_path)})
    with httpx.Client(base_url=process.stdout.readline().split()[-1], trust_env=False) as client:
        change = {"price": 9.5, "in_stock": False}
        assert client.patch("/products/00001-40", json=change, headers=bearer(TOKEN)).is_success
        os.kill(process.pid, signal.SIGKILL)
    process.communicate()

    with serving(folder, env=KEYS, workers=2) as client:
        client.headers.update(bearer(TOKEN))
        assert offers(client) == {(9.5, False)}
        assert client.patch("/products/00001", json={"in_stock": True}).is_success
        wait_for(lambda: offers(client) == {(9.5, True)})
        update_index(folder, write_csv("c.csv", ("product_id", "title"), ("a/b", "Zither")))
        headers = {"Connection": "close"}
        wait_for(
            lambda: all(
                client.get("/search?q=zither", headers=headers).json()["total"] for _ in range(12)
            )
        )
        assert offers(client) == {(9.5, True)}
        assert client.patch("/products/a/b", json={"price": 3}).json() == {"id": "a/b", "price": 3}
        assert client.patch("/products/none", json={"price": 3}).status_code == 404
        for wrong in ({}, {"price": -1}, {"price": "3"}, {"in_stock": "no"}, {"title": "A"}):
            assert client.patch("/products/00001", json=wrong).status_code == 422


def test_rules_follow_their_file_and_outlive_a_bad_one(demo, serving, write_csv, tmp_path):
    folder, rules = shutil.copytree(demo[0] / "index", tmp_path / "index"), tmp_path / "rules.txt"
    rules.write_text("")
    with serving(folder, rules=rules) as client:

        def first():
            return client.get("/search?q=sofa&explain=true").json()["hits"][0]

        rules.write_text("[pin]\nsofa => new, 00700")
        wait_for(lambda: first()["product_id"] == "00700")
        assert first()["reasons"] == ["Rule on line 2, [pin] sofa => new, 00700"]
        rules.write_text("[pin]\nsofa 00001")
        wait_for(lambda: client.get("/health").json()["status"] == "stale")
        assert "rules.txt, line 2" in client.get("/status").json()["problems"][0]
        assert first()["product_id"] == "00700"
        update_index(folder, write_csv("c.csv", ("product_id", "title"), ("new", "Zither")))
        wait_for(lambda: first()["product_id"] == "new")


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_coheres_client_gets_our_order(server, demo_index, kind):
    http = httpx.Client(trust_env=False)
    client = kind("unused", base_url=str(server.base_url), httpx_client=http)
    hits = demo_index.search("red sneakers", k=5)[::-1]
    for documents in ([hit.product_id for hit in hits], [hit.title for hit in hits]):
        answer = client.rerank(model="any", query="red sneakers", documents=documents, top_n=3)
        assert [each.index for each in answer.results] == [4, 3, 2]
    for texts in (
        ["Oak bookcase", "Running shoes, burgundy"],
        ["00700", "Running shoes, burgundy"],
    ):
        best, worst = client.rerank(model="any", query="red sneakers", documents=texts).results
        assert best.index == 1 and 1 >= best.relevance_score > worst.relevance_score >= 0
