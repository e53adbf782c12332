import dataclasses
import itertools
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from amzn_match.config import ModelSettings, TokenSettings, TrainSettings
from amzn_match.model.text import as_tensor
from amzn_match.schema import Label, Tower
from amzn_match.text.vocabulary import Vocabulary
from amzn_match.training import history
from amzn_match.training.input import dataset
from amzn_match.training.input import records as records_module
from amzn_match.training.input.data import TrainingData
from amzn_match.training.input.pseudo_queries import PseudoQueries
from amzn_match.training.plan import make_plan
from amzn_match.training.progress import Progress
from amzn_match.training.recipe import Recipe
from amzn_match.training.validation import validation_queries


def keys(pairs):
    return list(zip(pairs.keys[pairs.query], pairs.keys[pairs.product], strict=True))


def steps(folder, first, count, early=False, **settings):
    recipe = Recipe(TrainingData(folder), ModelSettings(), TrainSettings(**settings), seed=0)
    return list(itertools.islice(recipe.source().steps(first, early), count))


@pytest.mark.parametrize("loss", ["hinge", "softmax"])
@pytest.mark.parametrize("window", [1500, 10**6])
def test_a_resumed_run_sees_the_same_batches(small_data, monkeypatch, loss, window):
    monkeypatch.setattr(records_module, "_WINDOW_RECORDS", window)
    whole = steps(small_data, 0, 40, loss=loss, batch_size=400)
    resumed = steps(small_data, 23, 17, loss=loss, batch_size=400)
    assert list(map(keys, whole[23:])) == list(map(keys, resumed))


def test_an_epoch_of_windows_covers_the_records_once(small_data, monkeypatch):
    monkeypatch.setattr(records_module, "_WINDOW_RECORDS", 1500)
    records = sum(TrainingData(small_data).pair_counts.values())
    batches = steps(small_data, 0, int(records * 0.97) // 10, loss="hinge", batch_size=10)
    seen = [key for pairs in batches for key in keys(pairs)]
    assert len(set(seen)) > 0.99 * len(seen)


def test_workers_share_out_the_records_and_the_batch(small_data, monkeypatch):
    monkeypatch.setattr(records_module, "_WINDOW_RECORDS", 1500)
    data = TrainingData(small_data)
    source = Recipe(data, ModelSettings(), TrainSettings("hinge", batch_size=20), 0).source()
    epoch = sum(data.pair_counts.values()) // 20
    shares = [list(itertools.islice(source.share(n, 2).steps(0, False), epoch)) for n in range(2)]
    assert {len(pairs.labels) for own in shares for pairs in own} == {10}
    first, second = ({key for pairs in own for key in keys(pairs)} for own in shares)
    assert len(first & second) < 0.01 * len(first)
    assert len(first | second) > 0.95 * 20 * epoch


def test_the_default_recipe_opens_no_file_of_random_pairs(small_data, tmp_path):
    data = TrainingData(shutil.copytree(small_data, tmp_path / "data"))
    for path in (random_files := list(data.folder.glob("*-random.tfrecord"))):
        path.unlink()
    assert random_files
    pairs = next(Recipe(data, ModelSettings(), TrainSettings(), 0).source().steps(0, False))
    assert set(pairs.labels) == {Label.PURCHASED, Label.IMPRESSED}


def test_pooling_a_long_history_keeps_the_judged_queries_and_the_sales(small_data, monkeypatch):
    data = TrainingData(small_data)
    queries = validation_queries(data).queries[:10]
    whole = history.early_behavior(data, queries)
    monkeypatch.setattr(history, "_MAX_CALIBRATION_PAIRS", -len(data.catalog))
    pooled = history.early_behavior(data, queries)
    own = pooled.filter(pc.field("key") != 0)
    assert 0 < len(own) < len(whole) / 4
    assert own.to_pylist() == whole.filter(pc.is_in(whole["key"], own["key"])).to_pylist()
    sales = (t.group_by("product_id").aggregate([("positive", "sum")]) for t in (whole, pooled))
    assert next(sales).sort_by("product_id") == next(sales).sort_by("product_id")


def test_the_first_phase_leaves_out_the_validation_period(small_data):
    def purchased(early):
        batches = steps(small_data, 0, 3, early, loss="hinge")
        return {
            key
            for pairs in batches
            for key, label in zip(keys(pairs), pairs.labels, strict=True)
            if label == Label.PURCHASED
        }

    past = pa.concat_tables(TrainingData(small_data).history())
    late_only = (past["positive"].to_numpy() > 0) & (past["early_positive"].to_numpy() == 0)
    assert len(purchased(False) - purchased(True)) == pytest.approx(late_only.sum(), abs=2)
    assert late_only.sum() > 20


@pytest.mark.parametrize("window", [50, 2000], ids=["some products", "all"])
def test_products_tokenised_in_parts_keep_their_tokens_and_queries(small_data, monkeypatch, window):
    monkeypatch.setattr(dataset, "_TOKENIZED_BYTES", 1000)
    monkeypatch.setattr(dataset, "_PSEUDO_WINDOW_PAIRS", window)
    data, settings = TrainingData(small_data), TrainSettings(batch_size=50, typo_rate=0)
    plan = dataclasses.replace(make_plan(data, ModelSettings(), settings), pseudo_pairs=50)
    texts = as_tensor(data.catalog["text"])
    bags = {
        tuple(np.sort(own[own >= 0])) for own in data.tokenizer.padded(texts, Tower.PRODUCT).numpy()
    }
    for pairs in itertools.islice(dataset.PairSource(data, plan, settings, 0).steps(0, False), 3):
        counts = (pairs.words @ pairs.word_rows + pairs.span_rows).toarray()[pairs.product]
        assert {tuple(np.repeat(np.arange(len(own)), own)) for own in counts} <= bags
        words = pairs.words.toarray() > 0
        assert (words[pairs.query] <= words[pairs.product]).all()


def test_pseudo_queries_use_their_own_products_words_in_order():
    texts = ["a b c d e f g", "x", "", "東 京 の 地 図 を 見 る 本"]
    catalog = pa.table(dict.fromkeys(["title", "text", "words"], texts))
    products = np.arange(400) % 4
    queries = (
        PseudoQueries(catalog, Vocabulary({}, dict.fromkeys(Tower, 32), TokenSettings()), 0)
        .make(products, np.random.default_rng(0))
        .to_pylist()
    )
    for product, query in zip(products, queries, strict=True):
        remaining = iter(texts[product].split())
        assert all(word in remaining for word in query.split())
    assert {len(query.split()) for query in queries[::4]} == {1, 2, 3, 4}
    assert all(query in texts[3] and " " in query for query in queries[3::4])


def test_training_stops_early_only_once_validation_stalls():
    progress = Progress.start(1000, validates=True)
    for progress.step, score in ((125, 3.0), (250, 2.0), (375, 2.1)):
        progress.record(score, may_stop=True)
    assert progress.last_step == 1000
    progress.step = 500
    progress.record(2.05, may_stop=True)
    assert (progress.calibration_step, progress.last_step) == (500, 650)


def test_a_longer_run_never_resumes_from_one_that_saw_the_validation_period():
    longer, finished = Progress.start(200, True), Progress(100, 15, 100, 100, calibrated=True)
    assert longer.resumed(finished, may_stop_early=False) is None
    resumed = longer.resumed(Progress(100, 15, 100, 85, calibrated=True), may_stop_early=False)
    assert (resumed.step, resumed.calibrated, resumed.last_step) == (85, False, 200)


def test_steps_are_obeyed_after_an_early_stop():
    fresh = Progress.start(1000, validates=True)
    before, finished = (Progress(1000, 150, 650, step, calibrated=True) for step in (500, 650))
    assert fresh.resumed(finished, may_stop_early=True) == finished
    assert fresh.resumed(finished, may_stop_early=False) is None
    resumed = fresh.resumed(before, may_stop_early=False)
    assert (resumed.step, resumed.calibrated, resumed.last_step) == (500, False, 1000)
