"""A bad night leaves the index, its report and the exports alone. The shop is generated."""

import csv
import random
import shutil

import numpy as np
import pytest
import tensorflow as tf

from amzn_match import Index, UserError, fit
from amzn_match.artifacts import read_manifest
from amzn_match.cli.command import Command
from amzn_match.cli.flags import Arguments
from amzn_match.config import ModelSettings, PublishSettings, RunSettings, TrainSettings
from amzn_match.stages.export import export
from amzn_match.stages.index import build_index, update_index
from amzn_match.stages.preprocess import preprocess
from amzn_match.stages.train import train

QUICK = ["--embedding_dim=64", "--steps=150"]


@pytest.fixture(scope="module")
def first_night(small_shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("night") / "out"
    run_fit(*small_shop, folder)
    return folder


@pytest.fixture
def out(first_night, tmp_path):
    return shutil.copytree(first_night, tmp_path / "out")


@pytest.fixture
def shop(small_shop):
    return [list(csv.reader(path.read_text().splitlines())) for path in small_shop]


def run_fit(log, catalog, folder, *flags):
    paths = [f"--logs={log}", f"--catalog={catalog}", f"--output_dir={folder}"]
    fit.run(Arguments([*paths, *QUICK, *flags]))


def published(folder):
    files = [folder / "report.html", *folder.glob("index/**/*"), *folder.glob("export/**/*")]
    return {path: path.read_bytes() for path in files if path.is_file()}


def shuffled(rows, column):
    """Each value stands for another throughout, as after sorting one column of a spreadsheet."""
    values = sorted({row[column] for row in rows[1:]})
    others = dict(zip(values, random.Random(0).sample(values, len(values)), strict=True))
    return [
        rows[0],
        *([*row[:column], others[row[column]], *row[column + 1 :]] for row in rows[1:]),
    ]


BAD_NIGHTS = {
    "mixed up": lambda log, catalog: (shuffled(log, 2), catalog),
    "chosen pairs, where the last gave": lambda log, catalog: (log[:31], catalog),
    "3 products, where the index has": lambda log, catalog: (
        [row for row in log if row[2] in {product[0] for product in catalog[:4]}],
        catalog[:4],
    ),
    "have no title": lambda log, catalog: (
        log,
        [catalog[0], *([row[0], "", row[2]] for row in catalog[1:])],
    ),
}


@pytest.mark.parametrize("cause", BAD_NIGHTS)
def test_bad_data_is_refused_before_training(out, shop, write_csv, cause):
    log, catalog = BAD_NIGHTS[cause](*shop)
    before, model = published(out), read_manifest(out / "model", "model")
    with pytest.raises(UserError, match=f"(?s)Nothing was published.*{cause}.*--force"):
        run_fit(write_csv("log.csv", *log), write_csv("catalog.csv", *catalog), out)
    assert (published(out), read_manifest(out / "model", "model")) == (before, model)


def test_shuffled_ids_are_refused_on_the_first_night_and_stage_by_stage(
    shop, small_shop, write_csv, tmp_path
):
    log = write_csv("log.csv", *shuffled(shop[0], 2))
    preprocess([log], small_shop[1], tmp_path / "data")
    train(tmp_path / "data", tmp_path / "model", ModelSettings(8), TrainSettings(steps=2))
    with pytest.raises(UserError, match="mixed up"):
        build_index(export(tmp_path / "model", tmp_path / "export"), small_shop[1], tmp_path / "i")
    assert not (tmp_path / "i").exists()


def test_a_worse_model_is_refused_and_force_and_rollback_work(out, small_shop, run):
    before, index = published(out), Index.load(out / "index").fingerprint
    with pytest.raises(UserError, match="for the index in place"):
        run_fit(*small_shop, out, "--embedding_dim=2", "--steps=1")
    assert published(out) == before
    run_fit(*small_shop, out, "--embedding_dim=2", "--steps=1", "--force")
    assert (Index.load(out / "index").stores.vectors.width, (out / "export/2").is_dir()) == (
        2,
        True,
    )
    assert run("rollback", index_dir=out / "index").returncode == 0
    assert Index.load(out / "index").fingerprint == index


def test_a_sound_night_passes_and_old_exports_go(out, shop, small_shop, write_csv):
    header, *rows = shop[0]
    log = write_csv("log.csv", header, *rows[len(rows) // 10 :])
    run_fit(log, small_shop[1], out, "--seed=1", "--keep_versions=1")
    assert [path.name for path in (out / "export").iterdir()] == ["2"]
    assert len(list((out / "index/versions").iterdir())) == 1


def test_index_and_update_refuse_a_broken_catalogue(out, shop, write_csv, run):
    before, mixed = published(out), write_csv("mixed.csv", *shuffled(shop[1], 1))
    with pytest.raises(UserError, match="queries made from titles"):
        build_index(out / "export", mixed, out / "index")
    with pytest.raises(UserError, match="queries made from titles"):
        update_index(out / "index", mixed)
    result = run("update", index_dir=out / "index", deletions=write_csv("gone.csv", *shop[1][:150]))
    assert (result.returncode, "--force" in result.stderr) == (1, True)
    assert published(out) == before


def test_other_weights_from_the_same_inputs_are_another_model(out, small_shop, caplog):
    settings = ModelSettings(64), TrainSettings(steps=150)
    earlier, inputs = Index.load(out / "index"), read_manifest(out / "model", "model").fingerprint
    shutil.rmtree(out / "model")
    train(out / "data", out / "model", *settings, RunSettings("data_parallel", embedding_shards=2))
    assert read_manifest(out / "model", "model").fingerprint == inputs
    caplog.set_level("INFO", "amzn_match")
    version, forced = export(out / "model", out / "export"), PublishSettings(force=True)
    build_index(version, small_shop[1], out / "index", publish=forced)
    assert Index.load(out / "index").model_fingerprint != earlier.model_fingerprint
    assert f"Encoded {len(earlier.products)} products." in caplog.text


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(12, "Cannot allocate memory"),
        tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor"),
    ],
)
def test_a_lack_of_memory_is_called_that(out, monkeypatch, error):
    def fail(*arguments, **keywords):
        raise error

    monkeypatch.setattr(np, "load", fail)
    monkeypatch.setattr("amzn_match.cli.command.configure_process", lambda: None)
    with pytest.raises(SystemExit, match="Out of memory. Nothing was lost"):
        Command("search", lambda _: Index.load(out / "index"), ()).main([])
