"""The server's workers, signals and switches."""

import json
import os
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from amzn_match import Index
from amzn_match.server.state import live_index
from amzn_match.stages.index import update_index
from tests.waiting import wait_for

TOKEN = "a secret of some length"


def start_a_body(client):
    """Sends a request's headers, and one byte of its body."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30)
    headers = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 100"
    connection.sendall(f"POST /v1/embeddings HTTP/1.1\r\n{headers}\r\n\r\n{{".encode())
    return connection


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="It reads /proc")
def test_workers_share_the_index_follow_it_and_are_replaced(demo, serving, write_csv, tmp_path):
    folder = shutil.copytree(demo[0] / "index", tmp_path / "index")
    (private := tmp_path / "tmp").mkdir()
    with serving(folder, workers=2, env={"TMPDIR": str(private)}) as client:
        pid = client.process.pid

        def workers():
            return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

        def first_ids():
            """Each on a new connection, so that both workers answer."""
            address = f"{client.base_url}/search?q=zither&k=1"
            answers = [
                client.get(address, headers={"Connection": "close"}).json() for _ in range(20)
            ]
            return {tuple(hit["product_id"] for hit in answer["hits"]) for answer in answers}

        assert first_ids() == {()}
        assert 'path="/search",status="200"} 20.0' in client.get("/metrics").text
        update_index(folder, write_csv("c.csv", ("product_id", "title"), ("z", "Zither")))
        wait_for(lambda: first_ids() == {("z",)})
        mapped = [
            {
                line.split()[-1]
                for line in Path(f"/proc/{worker}/maps").read_text().splitlines()
                if line.endswith("codes.npy")
            }
            for worker in workers()
        ]
        assert mapped[0] == mapped[1] and len(mapped[0]) == 3

        os.kill(int(workers()[0]), signal.SIGKILL)
        assert first_ids() == {("z",)}
        assert len(workers()) == 2
    assert (client.process.returncode, list(private.iterdir())) == (0, [])


def test_the_token_is_checked_before_the_body_is_read(demo, serving):
    with serving(demo[0] / "index", env={"AMZN_MATCH_TOKEN": TOKEN}) as client:
        with start_a_body(client) as connection:
            assert connection.recv(100).startswith(b"HTTP/1.1 401")
        assert client.get("/docs").status_code == client.get("/static/page.js").status_code == 200


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_ends_it_although_a_client_stalls(demo, start, workers):
    process = start("serve", index_dir=demo[0] / "index", port=0, workers=workers)
    client = httpx.Client(base_url=process.stdout.readline().split()[-1], trust_env=False)
    with client, start_a_body(client):
        assert all(client.get("/health").is_success for _ in range(20))
        process.terminate()
        _, errors = process.communicate(timeout=30)
    assert (process.returncode, "Traceback" in errors) == (0, False)


def test_the_largest_requests_fit_and_searches_go_on_meanwhile(server):
    longest = {"q": "🙂" * 1000, "filter": ["department=" + "🙂" * 29] * 100}
    assert server.get("/search", params=longest).status_code == 200
    body = json.dumps(
        {"model": "query", "input": ["sofa 東🙂 " * 512] * 2048, "encoding_format": None}
    )
    assert len(json.dumps(["🙂" * 4096])) * 2048 < 100 << 20
    with ThreadPoolExecutor(1) as executor:
        headers, searches = {"Content-Type": "application/json"}, 0
        large = executor.submit(server.post, "/v1/embeddings", content=body, headers=headers)
        while not large.done():
            searches += server.get("/search?q=sofa").is_success
    assert (len(large.result().json()["data"]), searches > 20) == (2048, True)


def test_a_failed_switch_is_tried_again(demo, write_csv, tmp_path, monkeypatch):
    folder = shutil.copytree(demo[0] / "index", tmp_path / "index")
    live = live_index.LiveIndex(folder, tmp_path)
    update_index(folder, write_csv("c.csv", ("product_id", "title"), ("z", "Zither")))
    with monkeypatch.context() as patched:
        patched.setattr(Index, "load", lambda folder: bytearray(1 << 60))
        threading.Thread(target=live.watch, daemon=True).start()
        wait_for(lambda: live.error == "MemoryError()")
    wait_for(lambda: live.switches)
    live.stop()
    assert (live.error, live.current.search("zither")[0].product_id) == (None, "z")


def test_a_server_removes_the_copy_of_a_killed_one_but_not_of_a_running_one(
    demo, serving, tmp_path
):
    flags = {"index_dir": demo[0] / "index", "env": {"TMPDIR": str(tmp_path)}}
    with serving(**flags, workers=2) as running:
        (own,) = tmp_path.iterdir()
        with serving(**flags) as killed:
            killed.process.kill()
        (left,) = set(tmp_path.iterdir()) - {own}
        with serving(**flags):
            assert (own.exists(), left.exists()) == (True, False)
        assert running.get("/search?q=sofa").json()["hits"]
