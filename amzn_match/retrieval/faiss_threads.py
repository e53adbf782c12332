"""Keeps a small call of Faiss from waking threads that it has no work for."""

import contextlib
from collections.abc import Iterator

import faiss


@contextlib.contextmanager
def faiss_threads(most: int) -> Iterator[None]:
    """OpenMP's idle threads spin, and NumPy's then wait milliseconds for a core."""
    usual = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(min(most, usual))
    try:
        yield
    finally:
        faiss.omp_set_num_threads(usual)
