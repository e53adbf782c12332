"""Prometheus metrics. No label holds anything that a client typed."""

import time
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from amzn_match.server.state.live_index import LiveIndex

_BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)
EMPTY_SEARCHES = Counter(
    "amzn_match_searches_without_results", "Searches that found nothing.", registry=None
)
LOST_EVENTS = Counter("amzn_match_lost_events", "Searches that could not be logged.", registry=None)


class IndexMetrics(Collector):
    def __init__(self, live: LiveIndex) -> None:
        self._live = live

    def collect(self) -> Iterator[Metric]:
        live = self._live
        products = len(live.current.products)
        yield GaugeMetricFamily("amzn_match_products", "Products in the index.", products)
        yield CounterMetricFamily("amzn_match_index_switches", "Indexes taken up.", live.switches)
        yield CounterMetricFamily("amzn_match_index_failures", "Indexes refused.", live.failures)


def make_registry(live: LiveIndex, folder: Path) -> CollectorRegistry:
    """Requests are those of all workers, which count them in `folder`. The rest is this one's."""
    registry = CollectorRegistry()
    registry.register(IndexMetrics(live))
    MultiProcessCollector(registry, str(folder))
    ProcessCollector(registry=registry)
    return registry


class TimeRequests:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._seconds = Histogram(
            "amzn_match_request_seconds",
            "Time to answer.",
            ["path", "status"],
            registry=None,
            buckets=_BUCKETS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            if scope["type"] == "http":
                path = getattr(scope.get("route"), "path", "other")
                self._seconds.labels(path, status).observe(time.perf_counter() - start)
