"""The peers' cosines for each query and product, and their best fusion with BM25."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.config import ModelSettings, TrainSettings
from amzn_match.schema import OTHER_FIELDS
from amzn_match.training.input.data import TrainingData
from amzn_match.training.input.pseudo_queries import PseudoQueries
from amzn_match.training.plan import make_plan
from amzn_match.training.teacher.sentence_model import SentenceModel
from amzn_match.training.teacher.source import DEFAULT_NAME, find_teacher
from experiments.processes import TUNED_ALLOCATOR, run_module
from experiments.scoring import Task

_COSINE_SHARES = np.linspace(0.1, 0.9, 9)


def untrained_cosines(data: TrainingData, queries: list[str]) -> np.ndarray:
    """By the teacher itself, on the titles."""
    files = find_teacher(DEFAULT_NAME)
    assert files, "huggingface.co cannot be reached"
    model = SentenceModel(files)
    return model.encode(queries) @ model.encode(data.catalog["title"].to_pylist()).T


def trained_cosines(
    peer: str, data: TrainingData, queries: list[str], folder: Path, python: str | None
) -> tuple[np.ndarray, dict[str, Any]]:
    """Also returns the peer's pairs, seconds and versions.

    The static peer gets as many pairs as our longest run, in the same mix. The transformer would
    take hours on those, so it gets each purchased pair and a pseudo-query for each product.
    """
    rng, size = np.random.default_rng(0), len(data.catalog)
    columns = [data.catalog[name].to_pylist() for name in ("title", *OTHER_FIELDS)]
    texts = [" ".join(filter(None, fields)) for fields in zip(*columns, strict=True)]
    purchased = pa.concat_tables(data.history()).filter(pc.field("positive") > 0)
    from_log, made_up = len(purchased), size
    if peer == "static":
        plan = make_plan(data, ModelSettings(), TrainSettings())
        made_up = plan.steps * plan.pseudo_pairs
        from_log = plan.steps * plan.batch_size - made_up
    chosen = purchased.take(np.resize(rng.permutation(len(purchased)), from_log))
    products = np.resize(rng.permutation(size), made_up)
    maker = PseudoQueries(data.catalog, data.vocabulary, TrainSettings().typo_rate)
    pairs = {
        "query": [*chosen["query"].to_pylist(), *maker.make(products, rng).to_pylist()],
        "product": [texts[row] for row in (*chosen["product"].to_pylist(), *products)],
    }
    (folder / "pairs.json").write_text(json.dumps(pairs))
    (folder / "texts.json").write_text(json.dumps({"queries": queries, "products": texts}))
    module = "experiments.benchmarks.peer_models"
    facts = run_module(module, peer, folder, env=TUNED_ALLOCATOR, python=python).result
    return np.load(folder / "scores.npy"), facts | {"pairs": from_log + made_up}


def best_fusion(task: Task, cosines: np.ndarray, bm25: np.ndarray) -> np.ndarray:
    """A weighted sum of both, each relative to its best.

    Each half of the queries gets the weight that gives the other half its best nDCG@10.
    """
    cosines, bm25 = (x / x.max(axis=1, keepdims=True).clip(1e-9) for x in (cosines, bm25))
    gains = np.array(
        [
            task.score(s * own + (1 - s) * other for own, other in zip(cosines, bm25, strict=True))[
                "nDCG@10"
            ]
            for s in _COSINE_SHARES.tolist()
        ]
    )
    half = np.arange(len(cosines)) % 2
    best = np.array([gains[:, half != own].mean(axis=1).argmax() for own in (0, 1)])
    shares = _COSINE_SHARES[best][half, None].astype(np.float32)
    return shares * cosines + (1 - shares) * bm25
