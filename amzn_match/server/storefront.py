"""A shopper's search as the shop sees it: which arm of a test answers it, and what is logged."""

import json
import os
from collections.abc import Mapping
from typing import Any

from amzn_match.config import CALLER, MODES, OnlineSettings
from amzn_match.online.assignment import assign_arm, team_draft
from amzn_match.retrieval.index import Index
from amzn_match.server import answers
from amzn_match.server.messages import SearchRequest, ShopperEvent
from amzn_match.server.metrics import EMPTY_SEARCHES
from amzn_match.server.state.event_log import EventLog
from amzn_match.server.state.live_index import LiveIndex

Answer = dict[str, Any]
_MAX_INTERLEAVED = 2000


class Storefront:
    def __init__(
        self,
        live: LiveIndex,
        events: EventLog | None,
        test: OnlineSettings,
        other_indexes: Mapping[str, LiveIndex],
    ) -> None:
        self.live, self.events, self._test, self._others = live, events, test, other_indexes
        self._arms = test.arm_labels
        self._name = test.test_name or " vs ".join(self._arms) + ", interleaved" * test.interleave
        described = {"name": self._name, "arms": self._arms, "share": test.arm_share}
        self._description = json.dumps(described | {"is_interleaved": test.interleave})
        self._parts: list[LiveIndex | EventLog] = [live, *other_indexes.values()]
        self._parts += [events] if events else []

    @property
    def problems(self) -> list[str]:
        found = [text for live in (self.live, *self._others.values()) for text in live.problems]
        found += [self.events.error] if self.events and self.events.error else []
        return list(dict.fromkeys(found))

    def start(self) -> None:
        """In each worker, once it is forked."""
        for part in self._parts:
            part.start()

    def stop(self) -> None:
        for part in self._parts:
            part.stop()

    def search(self, request: SearchRequest, is_storefront: bool) -> Answer:
        is_ranked = request.q.strip() and not request.sort
        if self._test.interleave and is_ranked and self._is_in_test(request):
            answer, noted = self._interleave(request, is_storefront)
        else:
            index, own, noted = self.choose(request)
            answer = _answer(noted.get("arm"), index, own, is_storefront)
            if noted:
                answer["arm"] = noted["arm"]
        shown = [hit["product_id"] for hit in answer["hits"]]
        answer["query_id"] = self.record(request, shown, answer["total"], noted)
        return answer

    def choose(self, request: SearchRequest) -> tuple[Index, SearchRequest, Answer]:
        """The visitor's arm of an A/B test, and what the log says of it.

        A search outside the test is answered as it asks.
        """
        if self._test.interleave or not self._is_in_test(request):
            return self.live.current, request, {}
        arm = assign_arm(self._name, request.visitor_id or "", self._test.arm_share)
        return (*self._of_arm(arm, request), {"test": self._description, "arm": self._arms[arm]})

    def record(self, request: SearchRequest, shown: list[str], total: int, noted: Answer) -> str:
        """Logs a search, and returns its id."""
        query_id = os.urandom(16).hex()
        if request.log and not total:
            EMPTY_SEARCHES.inc()
        if request.log and self.events:
            attributes = {"offset": request.offset, "total": total, "sort": request.sort} | noted
            record = {
                "query_id": query_id,
                "user_query": request.q,
                "query_response_hit_ids": shown,
            }
            self.events.add(request.visitor_id, record | {"query_attributes": attributes})
        return query_id

    def event_record(self, event: ShopperEvent) -> dict[str, Any]:
        """In UBI's shape. A variant's event also names its product, which is what was shown."""
        index, record = self.live.current, {"action_name": event.event, "query_id": event.query_id}
        attributes = event.model_dump(include={"revenue", "order_id"}, exclude_none=True)
        attributes["object"] = {"object_id": event.product_id}
        for parent in index.products.ids.take(index.offers.products_of(event.product_id)[:1]):
            attributes["parent_id"] = parent
        return record | {"event_attributes": attributes}

    def _is_in_test(self, request: SearchRequest) -> bool:
        lacks_ranking = CALLER in self._arms and request.ranking is None
        return bool(self._arms and request.visitor_id) and not (lacks_ranking or request.mode)

    def _of_arm(self, arm: int, request: SearchRequest) -> tuple[Index, SearchRequest]:
        name = self._test.arms[arm]
        mode = name if name in MODES else "hybrid"
        return self._others.get(name, self.live).current, request.model_copy(update={"mode": mode})

    def _interleave(self, request: SearchRequest, is_storefront: bool) -> tuple[Answer, Answer]:
        """Facets and the like are the second arm's, unless that is the caller."""
        start, stop, both = request.offset, request.offset + request.k, []
        from_the_top = request.model_copy(update={"offset": 0, "k": min(stop, _MAX_INTERLEAVED)})
        for arm, name in enumerate(self._arms):
            both.append(_answer(name, *self._of_arm(arm, from_the_top), is_storefront))
        hits = [{hit["product_id"]: hit for hit in answer["hits"]} for answer in both]
        seed = f"{self._name}\0{request.visitor_id}\0{request.q}"
        picks = team_draft(list(map(list, hits)), stop, seed)[start:]
        answer = both[self._arms[1] != CALLER]
        answer["hits"] = [hits[pick.team or 0][pick.product_id] for pick in picks]
        answer["total"] = min(max(each["total"] for each in both), _MAX_INTERLEAVED)
        for hit in answer["hits"]:
            hit["score"] = 0.0  # The arms' scores are not comparable.
        teams = ["" if pick.team is None else str(pick.team) for pick in picks]
        return answer, {"test": self._description, "arm": "both", "teams": teams}


def _answer(arm: str | None, index: Index, request: SearchRequest, is_storefront: bool) -> Answer:
    if arm == CALLER:
        return answers.callers_ranking(index, request)
    return answers.search(index, request, is_storefront)
