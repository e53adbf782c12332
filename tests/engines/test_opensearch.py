"""Our files and our recipe, on a real OpenSearch."""

import json
import uuid

import httpx
import pytest

from amzn_match.config import VectorSettings
from amzn_match.engines.ranked_ids import ranked_query
from amzn_match.stages.vectors import write_vectors

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def engine(demo, service, tmp_path_factory):
    """Searches the demo's products, as `vectors` wrote them."""
    folder, address = tmp_path_factory.mktemp("bulk"), f"{service('OPENSEARCH')}/{uuid.uuid4().hex}"
    write_vectors(demo[0] / "index", folder, VectorSettings("opensearch", "v", upsert=True))
    headers = {"Content-Type": "application/json"}
    with httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=120) as client:
        client.put(address, json={"settings": {"index.knn": True}}).raise_for_status()
        client.put("/_mapping", content=(folder / "mapping.json").read_bytes()).raise_for_status()
        for path in folder.glob("bulk-*"):
            assert not client.post("/_bulk?refresh", content=path.read_bytes()).json()["errors"]

        def search(body):
            hits = client.post("/_search", json=body).raise_for_status().json()["hits"]["hits"]
            return {hit["_id"]: hit["_score"] for hit in hits}

        yield search, (folder / "query.json").read_text()
        client.delete(address)


def test_our_vector_query_finds_what_semantic_search_does(engine, demo_index):
    search, template = engine
    for text in ("couch", "red sneakers"):  # No title has these words.
        vector = json.dumps(demo_index.encode(text).tolist())
        body = template.replace('"QUERY_VECTOR"', vector).replace("QUERY_TEXT", text)
        theirs = {name: 2 * score - 1 for name, score in search(json.loads(body)).items()}
        hits = demo_index.search(text, mode="semantic", k=1000, cutoff=False)
        ours, cutoff = (
            {h.product_id: h.score for h in hits},
            demo_index.calibration.cutoff.score_for(None),
        )
        assert theirs == pytest.approx({name: ours[name] for name in theirs}, abs=0.01)
        assert min(theirs.values()) >= cutoff - 0.001
        # Its graph search is approximate, and differs from one build to the next.
        passing = {hit.product_id for hit in hits[:100] if hit.score >= cutoff}
        assert len(passing & theirs.keys()) >= 0.9 * len(passing) > 5


def test_our_ranking_leads_and_the_engine_filters_and_adds_its_own(engine, demo_index):
    search, _ = engine
    ours = [hit.product_id for hit in demo_index.search("oak nightstand", k=1000, cutoff=False)]
    body = {"size": 1000, "_source": False}
    assert list(search(body | {"query": ranked_query(ours)})) == ours
    own, black = ({"match": {"title": word}} for word in ("scarf", "black"))
    both = {"bool": {"must": ranked_query(ours[:20], own), "filter": black}}
    found, allowed = list(search(body | {"query": both})), search(body | {"query": black})
    expected = [name for name in ours[:20] if name in allowed]
    assert found[: len(expected)] == expected != []
    assert set(found[len(expected) :]) == allowed.keys() & search(body | {"query": own}).keys()
