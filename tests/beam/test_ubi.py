import pytest

from amzn_match.preprocessing.log_audit import DOCUMENT_NUMBERS
from tests.beam.stories import iso, ubi, ubi_query

TENT = {("tent", "100"): 1}
BOUGHT = ubi(9, "purchase", "100", query_id="a")


def test_a_query_in_the_message(job):
    search = ubi(0, "search", None, query_id="a", message_type="QUERY", message="tent")
    logged = ubi(5, "search", None, query_id="a", message_type="INFO", message="took 3 ms")
    assert job([search, logged, BOUGHT | {"message": "Bought Dome tent"}])[0] == TENT


def test_data_preppers_spelling(job):
    query = {"queryId": "a", "userQuery": "tent", "clientId": "c", "timestamp": iso(0)}
    query["queryResponse"] = {"queryResponseHitIds": ["100", "300"]}
    assert job([query, BOUGHT])[:2] == (TENT, {("tent", "300"): 1})


def test_queries_without_text_are_no_fault(job):
    browsing = [
        record
        for name in "bcdefg"
        for record in (ubi_query(60, name, None), ubi(70, "purchase", "200", query_id=name))
    ]
    assert job([ubi_query(0, "a", "tent"), BOUGHT, *browsing])[0] == TENT


@pytest.mark.parametrize("hits", [["200", "300"], ["0", "1", "2"]])
def test_document_numbers_are_not_impressions(job, hits):
    records = [ubi_query(0, "a", "tent", query_response_hit_ids=hits), BOUGHT]
    purchased, impressed, audit = job([*records, ubi(20, "purchase", "200")])
    assert (purchased, impressed, audit["dropped"][DOCUMENT_NUMBERS]) == (TENT, {}, len(hits))


def test_a_flag_keeps_the_hits(job):
    query = ubi_query(0, "a", "tent", query_response_hit_ids=["300"])
    assert job([query, BOUGHT], ubi_hits=True)[1] == {("tent", "300"): 1}


def purchases(client, count, **others):
    for n in range(count):
        name, ids = f"{client}{n}", {key: f"{value}{n}" for key, value in others.items()}
        yield ubi_query(n * 100, name, "tent", client_id=client)
        yield ubi(n * 100 + 9, "purchase", "100", visitor=client, query_id=name, **ids)


@pytest.mark.parametrize("others", [{"user_id": "u"}, {"session_id": "s"}, {}])
def test_a_service_is_not_one_visitor(job, others):
    purchased, _, audit = job(purchases("backend", 12, **others))
    assert purchased == {("tent", "100"): 12}
    assert "client_id names a service" in str(audit["files"])
    assert job(purchases("backend", 12, **others), log_columns=["visitor_id=client_id"])[0] == TENT


def test_a_bot_among_clients_is_one_visitor(job):
    assert job([*purchases("bot", 30, session_id="s"), *purchases("c", 1)])[0] == {
        ("tent", "100"): 2
    }
