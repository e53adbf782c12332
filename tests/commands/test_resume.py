import json
import re
import socket
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from amzn_match.artifacts import read_manifest
from amzn_match.config import TokenSettings
from amzn_match.stages.preprocess import preprocess

SETTINGS = {"embedding_dim": 32, "batch_size": 64, "steps": 400, "checkpoint_steps": 40}


def table(model_dir):
    checkpoint = json.loads((model_dir / "manifest.json").read_text())["facts"]["checkpoint"]
    return tf.train.load_variable(str(model_dir / checkpoint / "variables"), "table")


def wait_for_a_checkpoint(model_dir, process):
    while not list(model_dir.glob("checkpoints/*[0-9a-f]/manifest.json")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


@pytest.fixture(scope="module")
def uninterrupted(run, small_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninterrupted")
    result = run("train", data_dir=small_data, model_dir=folder, embedding_shards=2, **SETTINGS)
    assert result.returncode == 0, result.stderr
    return table(folder)


def test_after_a_kill_the_same_command_gives_the_same_model(
    start, run, call, small_data, uninterrupted, tmp_path
):
    flags = {"data_dir": small_data, "model_dir": tmp_path, "embedding_shards": 2, **SETTINGS}
    process = start("train", **flags)
    wait_for_a_checkpoint(tmp_path, process)
    process.kill()
    process.communicate()
    assert (
        "not a finished model"
        in call("export", model_dir=tmp_path, export_dir=tmp_path / "e").stderr
    )
    assert "Resuming from step" in run("train", **flags).stdout
    np.testing.assert_array_equal(table(tmp_path), uninterrupted)


@pytest.fixture
def start_workers(start):
    processes = []

    def start_two(**flags):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (a, b)]}
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            processes.append(start("train", env={"TF_CONFIG": config}, **flags))
        return processes[-2:]

    yield start_two
    for process in processes:
        process.kill()
        process.communicate()


def test_two_workers_survive_the_death_of_one(start_workers, small_data, uninterrupted, tmp_path):
    flags = {
        "data_dir": small_data,
        "model_dir": tmp_path,
        "strategy": "model_parallel",
        **SETTINGS,
    }
    chief, other = start_workers(**flags)
    wait_for_a_checkpoint(tmp_path, chief)
    other.kill()
    error = chief.communicate(timeout=120)[1]
    assert chief.returncode != 0
    assert "Lost contact with another worker" in error
    assert "Traceback" not in error

    workers = start_workers(**flags)
    outputs = [worker.communicate(timeout=200) for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    assert all("Resuming from step" in out for out, _ in outputs)
    ours, expected = (rows.ravel() for rows in (table(tmp_path), uninterrupted))
    assert np.corrcoef(ours, expected)[0, 1] > 0.999


def test_two_data_parallel_workers_learn_with_the_default_loss(start_workers, small_data, tmp_path):
    flags = {"strategy": "data_parallel", "steps": 80, "embedding_dim": 16, "batch_size": 128}
    workers = start_workers(data_dir=small_data, model_dir=tmp_path, **flags)
    outputs = [worker.communicate(timeout=200) for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    checkpoint = tmp_path / read_manifest(tmp_path, "model").facts["checkpoint"]
    scores = read_manifest(checkpoint, "checkpoint").facts["scores"]
    assert scores[-1] < 0.8 * scores[0]


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc")
def test_each_of_two_workers_holds_half_of_the_table(start_workers, small_shop, tmp_path):
    def peak_bytes(bins):
        data, model = tmp_path / f"data{bins}", tmp_path / f"model{bins}"
        preprocess([small_shop[0]], small_shop[1], data, tokens=TokenSettings(oov_bins=bins))
        workers = start_workers(data_dir=data, model_dir=model, optimizer="adam", steps=2)
        # Not getrusage, whose peak a child inherits from this large process.
        peaks = np.zeros(2)
        while running := [(n, worker) for n, worker in enumerate(workers) if worker.poll() is None]:
            for number, worker in running:
                status = Path(f"/proc/{worker.pid}/status").read_text()
                for kilobytes in re.findall(r"VmHWM:\s*(\d+)", status):
                    peaks[number] = 1024 * int(kilobytes)
            time.sleep(0.05)
        assert [worker.returncode for worker in workers] == [0, 0]
        return peaks

    table_and_state = 3 * 200_000 * 384 * 4
    shares = (peak_bytes(200_100) - peak_bytes(100)) / table_and_state
    assert ((shares > 0.4) & (shares < 0.7)).all(), shares
