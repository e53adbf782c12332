"""Works one item ahead in a thread. A tf.data generator would bury errors in its own."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def prefetched[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Starts on the first item at once. No item may be None."""
    pool = ThreadPoolExecutor(1)

    def hand_over(coming: Future[Item | None]) -> Iterator[Item]:
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item

    return hand_over(pool.submit(next, items, None))
