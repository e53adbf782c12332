import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from amzn_match import Index
from amzn_match.artifacts.index_versions import live_version
from amzn_match.config import ModelSettings, PublishSettings, TrainSettings
from amzn_match.stages.export import export
from amzn_match.stages.index import build_index, update_index
from amzn_match.stages.train import train

TOKEN = "a secret of some length"


def test_search_gives_what_the_index_gives(server, demo_index):
    wanted = {"q": "red sneakers", "k": 3, "mode": "semantic"}
    expected = demo_index.search("red sneakers", k=3, mode="semantic")
    assert server.get("/search", params=wanted).json()["hits"] == [h._asdict() for h in expected]
    assert server.get("/search?q=???").json()["hits"] == []


def test_lexical_tokens_add_up_to_the_score_and_a_synonym_shows_its_word(server):
    (hit,) = server.get("/search?q=sofa xyzzy oak&k=1&mode=lexical&explain=true").json()["hits"]
    assert {token["token"] for token in hit["tokens"]} == {"oak", "sofa"}
    assert sum(token["weight"] for token in hit["tokens"]) == pytest.approx(hit["score"])
    (hit,) = server.get("/search?q=couch&k=1&explain=true").json()["hits"]
    assert [(token["token"], token["matches"]) for token in hit["tokens"]] == [("couch", "sofa")]


@pytest.mark.parametrize("form", [openai.omit, "float"])
def test_the_openai_client_gets_the_models_vectors(server, demo_index, form):
    http = openai.DefaultHttpxClient(trust_env=False)
    client = openai.OpenAI(base_url=f"{server.base_url}/v1", api_key="unused", http_client=http)
    texts = ["red sneakers", "東京", ""]
    answer = client.embeddings.create(input=texts, model="product", encoding_format=form)
    vectors = [item.embedding for item in answer.data]
    np.testing.assert_allclose(vectors, demo_index.encode(texts, "product"), atol=1e-6)
    assert answer.model == f"product@{demo_index.model_fingerprint}"
    assert len(client.embeddings.create(input="one", model=answer.model).data) == 1
    with pytest.raises(openai.ConflictError, match="The model served is"):
        client.embeddings.create(input="one", model=f"query@{'0' * 16}")


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ("/suggest", 422, "q: Field required"),
        ("/search?q=a&k=1001", 422, "k: Input should be less than or equal to 1000"),
        (f"/search?q={'a' * 1001}", 422, "at most 1000 characters"),
        ("/search?q=a&filter=weight=3", 400, "no attribute 'weight'"),
        ("/search?q=a&filter=brand", 400, "name=value"),
        ("/search?q=a&filter=department<3", 400, "department holds no numbers"),
        (f"/search?q=a{'&filter=a='.ljust(2100, 'b') * 2}", 422, "together may have 4000"),
        ("/search?q=a&limit=3", 422, "limit: There is no such parameter"),
        ({"input": "a", "dimension": 3}, 422, "dimension: There is no such parameter"),
        ({"input": ["a"] * 2049}, 422, "at most 2048 items"),
        ({"input": ["a" * 4097]}, 422, "at most 4096 characters"),
        ({"input": "a", "dimensions": 3}, 400, "has 384 dimensions"),
        ({"input": "a" * (101 << 20)}, 413, "Too Large"),
        (b"[" * 1_000_000, 400, "parsing the body"),
        (b'{"model": "query", "input": "\\ud800"}', 422, "input"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_passes_a_limit_is_refused_with_the_reason(server, request_, status, message):
    if isinstance(request_, str):
        response = server.get(request_)
    elif isinstance(request_, bytes):
        kind = {"Content-Type": "application/json"}
        response = server.post("/v1/embeddings", content=request_, headers=kind)
    else:
        response = server.post("/v1/embeddings", json={"model": "query"} | request_)
    assert (response.status_code, message in response.text) == (status, True), response.text


def test_metrics_count_requests_without_their_text(server):
    def searches():
        families = text_string_to_metric_families(server.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        assert not any("private" in str(sample.labels) for sample in samples)
        counts = (s for s in samples if s.name == "amzn_match_request_seconds_count")
        return sum(sample.value for sample in counts if sample.labels["path"] == "/search")

    before = searches()
    server.get("/search?q=private")
    server.get("/private")
    assert searches() == before + 1


def test_schemathesis_finds_no_breach_of_the_schema(server, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.base_url}/openapi.json"]
    # A filter or a width may fit the schema, and yet not the index.
    options = ["--seed=0", "--max-examples=40", "--exclude-checks=positive_data_acceptance"]
    result = subprocess.run([*command, *options], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout[-4000:]


def test_without_a_token_it_stays_on_this_machine(server, demo, run):
    assert server.base_url.host == "127.0.0.1"
    assert server.get("/search?q=a", headers={"Host": "shop.example"}).status_code == 400
    refused = run("serve", index_dir=demo[0] / "index", host="0.0.0.0")
    assert (refused.returncode, "AMZN_MATCH_TOKEN" in refused.stderr) == (1, True)
    taken = run("serve", index_dir=demo[0] / "index", port=server.base_url.port)
    assert (taken.returncode, "Check --host and --port" in taken.stderr) == (1, True)


def wait_for(client, condition):
    deadline = time.monotonic() + 60
    while not condition(health := client.get("/health").json()):
        assert time.monotonic() < deadline, health
        time.sleep(0.05)
    return health


def test_the_previous_model_answers_on_after_a_retrain(
    demo, small_data, serving, write_csv, tmp_path
):
    folder, old = (
        shutil.copytree(demo[0] / "index", tmp_path / "index"),
        Index.load(demo[0] / "index"),
    )
    train(small_data, tmp_path / "model", ModelSettings(8), TrainSettings(steps=5, teacher="none"))
    new = export(tmp_path / "model", tmp_path / "export")
    build_index(
        new, demo[0] / "shop/generated_catalog.csv", folder, publish=PublishSettings(force=True)
    )
    for title in ("Oboe", "Lute", "Harp"):  # More updates than versions are kept.
        update_index(folder, write_csv("c.csv", ("product_id", "title"), ("new", title)))
    with serving(folder) as client:
        for model, width in ((f"query@{old.model_fingerprint}", 384), ("query", 8)):
            answer = client.post("/v1/embeddings", json={"input": "sofa", "model": model}).json()
            assert len(answer["data"][0]["embedding"]) == width
            if width == 384:
                np.testing.assert_allclose(
                    answer["data"][0]["embedding"], old.encode("sofa"), atol=1e-6
                )


def test_a_token_and_a_switch_under_load(demo, serving, write_csv, tmp_path):
    folder, stopped = shutil.copytree(demo[0] / "index", tmp_path / "index"), threading.Event()
    with serving(folder, env={"AMZN_MATCH_TOKEN": TOKEN}) as client, ThreadPoolExecutor(4) as pool:
        for path in ("/search?q=a", "/metrics"):
            assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert (
            client.post("/v1/embeddings", json={"input": "a", "model": "query"}).status_code == 401
        )

        def keep_asking():
            headers, seen = {"Authorization": f"Bearer {TOKEN}"}, set()
            with httpx.Client(base_url=client.base_url, headers=headers, trust_env=False) as own:
                while not stopped.wait(0.02):
                    answer = own.get("/search?q=00700&k=1").raise_for_status().json()
                    seen.add((answer["index"], answer["hits"][0]["title"]))
            return seen

        def publish(title, after):
            update_index(folder, write_csv("c.csv", ("product_id", "title"), ("00700", title)))
            return wait_for(client, lambda health: health["index"] != after)["index"]

        first = client.get("/health").json()["index"]
        askers = [pool.submit(keep_asking) for _ in range(4)]
        try:
            second = publish("Second", after=first)
            vectors = live_version(folder) / "vectors.codes.npy"
            whole = vectors.read_bytes()
            vectors.write_bytes(whole[:-1] + b"?")
            assert wait_for(client, lambda health: health["status"] == "stale")["index"] == second
            vectors.write_bytes(whole)
            third = publish("Third", after=second)
            time.sleep(0.3)
        finally:
            stopped.set()
        seen = set().union(*(asker.result() for asker in askers))
        assert {pair for pair in seen if pair[0] != first} == {(second, "Second"), (third, "Third")}
        assert len(seen) == 3
