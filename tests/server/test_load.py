"""Many clients at once, while the index, the rules and the prices change, and through a kill."""

import collections
import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from amzn_match import Index
from amzn_match.stages.index import update_index
from amzn_match.stages.rollback import rollback
from tests.waiting import wait_for

TOKEN = "a secret of some length"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
CLIENTS = 64


def test_64_clients_get_whole_answers_while_everything_changes(demo, serving, write_csv, tmp_path):
    folder, rules = shutil.copytree(demo[0] / "index", tmp_path / "index"), tmp_path / "rules.txt"
    first, second, third = (hit.product_id for hit in Index.load(folder).search("sofa", k=3))
    rules.write_text("")
    flags = {"workers": 2, "rules": rules, "event_dir": tmp_path / "events"}
    with serving(folder, **flags, env={"AMZN_MATCH_TOKEN": TOKEN}) as server:
        stopped, latest = threading.Event(), {}

        def shop(number):
            query_ids, params = [], {"q": "sofa", "k": 200, "facets": "brand"}
            with httpx.Client(headers=AUTHORIZED, trust_env=False, verify=False, timeout=60) as own:
                while not stopped.wait(0.3):
                    answer = own.get(f"{server.base_url}/search", params=params)
                    page = latest[number] = answer.raise_for_status().json()
                    brands = [hit["fields"].get("brand") for hit in page["hits"]]
                    assert page["facets"]["brand"] == collections.Counter(filter(None, brands))
                    assert page["total"] == len({hit["product_id"] for hit in page["hits"]})
                    query_ids.append(page["query_id"])
            return query_ids

        def all_see(condition):
            def holds():
                for client in filter(lambda client: client.done(), clients):
                    client.result()
                pages = [{h["product_id"]: h for h in p["hits"]} for p in list(latest.values())]
                return len(pages) == CLIENTS and all(map(condition, pages))

            wait_for(holds)

        def set_price(name, price):
            change = server.patch(f"/products/{name}", json={"price": price}, headers=AUTHORIZED)
            change.raise_for_status()

        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            clients = [pool.submit(shop, number) for number in range(CLIENTS)]
            try:
                # Two writers of prices: the server, and a program beside it.
                beside = Index.load(folder).change_product
                other = pool.submit(lambda: [beside(second, price) for price in range(1, 21)])
                for price in range(1, 21):
                    set_price(first, price)
                rules.write_text(f"[hide]\n* => {third}")
                update_index(folder, write_csv("c.csv", ("product_id", "title"), ("z", "Sofa")))
                other.result()
                all_see(lambda hits: "z" in hits and third not in hits)
                rollback(folder)
                all_see(lambda hits: "z" not in hits and third not in hits)
                all_see(lambda hits: {hits[n]["fields"]["price"] for n in (first, second)} == {20})
            finally:
                stopped.set()
        searched = [query_id for client in clients for query_id in client.result()]
        set_price(first, 7)

        def logged():
            texts = [path.read_text() for path in (tmp_path / "events").glob("events-*")]
            return [json.loads(line)["query_id"] for t in texts for line in t.split("\n")[:-1]]

        wait_for(lambda: sorted(logged()) == sorted(searched))
        os.kill(server.process.pid, signal.SIGKILL)
    hits = {hit.product_id: hit for hit in Index.load(folder).search("sofa", k=200)}
    assert hits[first].fields["price"] == 7
