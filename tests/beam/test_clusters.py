"""The job on Flink and Dask, with its logs, scratch folder and output in an object store."""

import os
import time
import uuid
from unittest import mock

import pytest

from amzn_match.config import DataSettings
from amzn_match.errors import UserError
from amzn_match.stages.preprocess import preprocess
from tests.beam.clusters import NO_CLOUD, Dask, Flink, ObjectStore, get
from tests.beam.records import contents, without_paths
from tests.waiting import wait_for

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def store(tmp_path_factory, visitor_logs):
    logs, catalog, _ = visitor_logs
    with mock.patch.dict(os.environ, NO_CLOUD), ObjectStore(tmp_path_factory.mktemp("s3")) as store:
        store.client.create_bucket(Bucket="shop")
        for path in (*logs.parent.glob(logs.name), catalog):
            store.client.put_object(Bucket="shop", Key=path.name, Body=path.read_bytes())
        yield store


@pytest.fixture
def launch(store, start, visitor_logs):
    """Starts the job, and gives a function that waits for it, checks it and returns its output."""
    logs, catalog, expected = visitor_logs
    store.client.create_bucket(Bucket=(scratch := uuid.uuid4().hex))

    def start_job(*flags):
        job = start(
            "preprocess",
            *flags,
            *store.flags,
            logs=f"s3://shop/{logs.name}",
            catalog=f"s3://shop/{catalog.name}",
            partitions=3,
            scratch_dir=f"s3://{scratch}/work",
            data_dir=f"s3://shop/{scratch}",
        )

        def finish():
            try:
                output, errors = job.communicate(timeout=600)
            finally:
                job.kill()
            assert job.returncode == 0, errors
            found = store.contents("shop", f"{scratch}/")
            assert without_paths(found) == without_paths(contents(expected))
            assert not store.contents(scratch)
            written, read = store.traffic(scratch)
            assert 0 < read <= 1.5 * written
            return output

        return job, finish

    return start_job


def test_flink_gives_the_embedded_runners_bytes_though_a_worker_is_killed(
    launch, service, tmp_path
):
    with Flink(tmp_path, service("FLINK_JAR")) as flink:
        job, finish = launch(*flink.flags)

        def is_halfway_through_attribution():
            time.sleep(0.3)
            tasks = (flink.jobs()[1:] or [{"tasks": {}}])[0]["tasks"]
            return tasks.get("running") and tasks["finished"] >= tasks["total"] / 3

        wait_for(lambda: job.poll() is not None or is_halfway_through_attribution(), seconds=400)
        assert job.poll() is None, job.stderr.read()
        flink.replace_a_worker()
        output = finish()
        assert [job["state"] for job in flink.jobs()] == ["FINISHED"] * 3
        failures = get(f"{flink.url}/jobs/{flink.jobs()[1]['jid']}/exceptions").json()
        assert failures["exceptionHistory"]["entries"]
    assert f"Follow the job at {flink.url}" in output
    assert "Job state changed to RUNNING" in output


def test_dask_workers_reach_the_object_store(launch, tmp_path):
    with Dask(tmp_path) as dask:
        _, finish = launch(*dask.flags)
        assert "Follow the job at http://127.0.0.1:" in finish()


def test_a_data_folder_in_a_bucket_is_kept_replaced_and_trained_on(
    store, small_shop, run, tmp_path, caplog
):
    caplog.set_level("INFO", "amzn_match")
    log, catalog = small_shop

    def write(folder, **settings):
        preprocess(
            [log], catalog, f"s3://shop/{folder}", beam_options=store.beam_options, **settings
        )
        return store.contents("shop", f"{folder}/")

    first = write("data")
    assert write("data") == first
    assert caplog.text.count("is up to date") == 1
    store.client.put_object(Bucket="shop", Key="data/notes.txt", Body=b"mine")
    second = write("data", data=DataSettings(partitions=2))
    assert second["notes.txt"] == b"mine"
    assert sum(name.endswith(".tfrecord") for name in second) == 2 * 2

    flags = {"model_dir": tmp_path / "model", "steps": 5, "embedding_dim": 8}
    trained = run("train", *store.flags, data_dir="s3://shop/data", **flags)
    assert trained.returncode == 0, trained.stderr
    store.client.put_object(Bucket="shop", Key="photos/a.jpg", Body=b"mine")
    with pytest.raises(UserError, match="holds other files"):
        write("photos")
