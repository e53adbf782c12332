"""From the server's events to `preprocess` and `experiment`."""

import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pyarrow.parquet as pq
import pytest

from amzn_match.config import DataSettings
from amzn_match.online.assignment import assign_arm
from amzn_match.server.state import event_log
from amzn_match.stages.experiment import analyze_experiment
from amzn_match.stages.index import update_index
from amzn_match.stages.preprocess import preprocess
from tests.waiting import wait_for


def records(folder):
    return [
        json.loads(line)
        for path in folder.glob("*.jsonl")
        for line in path.read_text().splitlines()
    ]


def send(client, answer, visitor, product, *events, **others):
    shared = {"query_id": answer["query_id"], "visitor_id": visitor, "product_id": product}
    client.post("/events", json=[shared | {"event": e} | others for e in events]).raise_for_status()


def test_two_workers_events_are_what_fit_reads_also_after_a_torn_write(
    demo, serving, server, tmp_path
):
    events = tmp_path / "events"
    with serving(demo[0] / "index", event_dir=events, workers=2) as client:
        client.headers["Connection"] = "close"

        def shop(number):
            visitor = f"jane{number}@example.com"
            answer = client.get(
                "/search", params={"q": "Café sofa", "k": 3, "visitor_id": visitor}
            ).json()
            send(
                client,
                answer,
                visitor,
                answer["hits"][number % 2]["product_id"],
                "click",
                "purchase",
            )
            return [hit["product_id"] for hit in answer["hits"]]

        with ThreadPoolExecutor(4) as pool:
            shown = list(pool.map(shop, range(40)))[0]
        for query in ("q=xqzvk wjpfb", "q=xqzvk&log=false"):
            client.get(f"/search?{query}")
        assert "amzn_match_searches_without_results_total 1.0" in client.get("/metrics").text
        for wrong in ({"event": "click", "product_id": "1"}, {"event": "like", "query_id": "a"}, 1):
            assert client.post("/events", json=wrong).status_code == 422
    logged, files = records(events), sorted(events.glob("*.jsonl"))
    assert (len(logged), len(files), len({each.get("client_id") for each in logged})) == (
        121,
        2,
        41,
    )
    assert "jane" not in "".join(path.read_text() for path in files)
    with open(files[0], "a") as file:
        file.write('{"query_id":"a","user_query":"caf\\u00')
    catalog, everything = demo[0] / "shop/generated_catalog.csv", DataSettings(0, 0)
    audit = preprocess(files, catalog, tmp_path / "data", everything)
    assert (audit["pairs"]["purchased"], audit["pairs"]["impressed"]) == (2, 1)
    assert {(p["product_id"], p["weight"]) for p in audit["heaviest_pairs"]} == {
        (shown[0], 20),
        (shown[1], 20),
    }
    assert pq.read_table(tmp_path / "data/common_queries.parquet")["text"].to_pylist() == [
        "café sofa"
    ]
    assert (
        server.post(
            "/events", json={"event": "click", "product_id": "1", "query_id": "a"}
        ).status_code
        == 404
    )


def test_a_kill_keeps_what_was_written_and_a_visitor_keeps_their_hash(demo, start, tmp_path):
    for count in (1, 2):
        flags = {"index_dir": demo[0] / "index", "port": 0, "event_dir": tmp_path / "events"}
        process = start("serve", env={"TMPDIR": str(tmp_path)}, **flags)
        httpx.get(
            f"{process.stdout.readline().split()[-1]}/search?q=sofa&visitor_id=v", trust_env=False
        )
        wait_for(lambda count=count: len(records(tmp_path / "events")) == count)
        os.kill(process.pid, signal.SIGKILL)
        process.communicate()
    assert len({each["client_id"] for each in records(tmp_path / "events")}) == 1


def test_a_disk_that_fails_loses_nothing_that_fits_in_memory(demo, serving, tmp_path):
    events = tmp_path / "events"
    with serving(demo[0] / "index", event_dir=events) as client:
        shutil.rmtree(events)
        answer = client.get("/search?q=sofa").raise_for_status().json()
        wait_for(lambda: "Cannot write events" in str(client.get("/status").json()))
        assert client.get("/search?q=scarf").is_success
        event = {"event": "click", "product_id": "1", "query_id": answer["query_id"]}
        assert client.post("/events", json=event).status_code == 503
        events.mkdir()
        wait_for(lambda: client.get("/health").json()["status"] == "ok")
    assert [each["user_query"] for each in records(events)] == ["sofa", "scarf"]


def test_a_disk_that_hangs_blocks_nobody_and_files_rotate(tmp_path, monkeypatch):
    monkeypatch.setattr(event_log, "_MAX_FILE_BYTES", 1000)
    log, may_write, append = (
        event_log.EventLog(tmp_path),
        threading.Event(),
        event_log.EventLog._append,
    )
    monkeypatch.setattr(
        event_log.EventLog, "_append", lambda *given: may_write.wait() and append(*given)
    )
    log.start()
    for number in range(30_000):
        log.add(None, {"number": number})
    may_write.set()
    wait_for(lambda: log.has_room(20_000))
    log.stop()
    assert (
        20_000
        <= len({each["number"] for each in records(tmp_path)})
        == len(records(tmp_path))
        < 30_000
    )
    assert len(list(tmp_path.glob("*.jsonl"))) >= 10


def test_an_ab_test_of_two_modes(demo, demo_index, serving, tmp_path):
    with serving(
        demo[0] / "index", event_dir=tmp_path, arms="lexical,hybrid", test_name="t"
    ) as client:
        for visitor in map(str, range(1, 301)):
            answer = client.get("/search", params={"q": "nightstand", "visitor_id": visitor}).json()
            assert answer["arm"] == ("lexical", "hybrid")[assign_arm("t", visitor, 0.5)]
            expected = [
                hit.product_id for hit in demo_index.search("nightstand", mode=answer["arm"])
            ]
            assert [hit["product_id"] for hit in answer["hits"]] == expected
            if expected and int(visitor) % 2:
                send(
                    client,
                    answer,
                    visitor,
                    expected[0],
                    "click",
                    "purchase",
                    "purchase",
                    revenue=1.125,
                )
        for outside in (
            "q=sofa",
            "q=sofa&visitor_id=undefined",
            "q=sofa&visitor_id=1&mode=semantic",
        ):
            assert "arm" not in client.get(f"/search?{outside}").json()
    outcome = analyze_experiment([tmp_path / "*.jsonl"])
    found = {name: [arm.value for arm in each.arms] for name, each in outcome.metrics.items()}
    share = sum(assign_arm("t", str(n), 0.5) for n in range(1, 300, 2)) / outcome.visitors[1]
    assert (outcome.winner, sum(outcome.visitors), found["empty_results"]) == (
        "hybrid",
        300,
        [1, 0],
    )
    assert (found["click_through"], found["revenue"]) == (
        [0, share],
        [0, pytest.approx(1.125 * share)],
    )


def test_interleaving_with_the_callers_ranking(demo, demo_index, serving, run, tmp_path):
    theirs, ours = (
        ["not ours", "00700", "00701"],
        [h.product_id for h in demo_index.search("scarf")],
    )
    with serving(
        demo[0] / "index", "--interleave", event_dir=tmp_path, arms="caller,hybrid"
    ) as client:

        def ask(visitor, **others):
            answer = client.get(
                "/search", params={"q": "scarf", "visitor_id": visitor, "ranking": theirs, **others}
            ).json()
            return answer, [hit["product_id"] for hit in answer["hits"]]

        firsts = set()
        for visitor in map(str, range(1, 121)):
            answer, shown = ask(visitor)
            assert [p for p in shown if p in theirs] == theirs
            assert [p for p in shown if p not in theirs] == ours[:7]
            firsts.add(shown[0])
            # An event may name a variant of the product that was shown.
            send(
                client, answer, visitor, f"{ours[0]}-M" if int(visitor) % 4 else "not ours", "click"
            )
        assert ask(visitor, offset=4, k=3, log=False)[1] == shown[4:7]
    assert firsts == {theirs[0], ours[0]}
    output = run("experiment", logs=tmp_path).stdout
    assert "75.0% [" in output and "Verdict: hybrid is better by click_through." in output


def test_an_arm_may_be_another_index(demo, serving, run, write_csv, tmp_path):
    other = shutil.copytree(demo[0] / "index", tmp_path / "Other")
    update_index(other, write_csv("c.csv", ("product_id", "title"), ("z", "Zither")))
    with serving(
        demo[0] / "index", event_dir=tmp_path / "events", arms=f"hybrid,{other}"
    ) as client:
        answers = [client.get(f"/search?q=zither&visitor_id=v{n}").json() for n in range(20)]
    assert {(a["arm"], a["total"] > 0) for a in answers} == {
        ("hybrid", False),
        (f"{tmp_path.name}/other", True),
    }
    for flags, message in (
        ({"arms": "hybrid,lexical"}, "--event_dir"),
        ({"arms": "hybrid,bm"}, "no folder"),
    ):
        assert message in run("serve", index_dir=demo[0] / "index", **flags).stderr
