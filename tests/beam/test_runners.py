import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem

from amzn_match.errors import UserError
from amzn_match.stages.preprocess import preprocess

ROOT = Path(__file__).parents[2]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def dask_cluster(tmp_path):
    """A scheduler and two workers, as pipelines/README.md starts them."""
    address_file, processes = tmp_path / "scheduler.json", []
    common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, f"--scheduler-file={address_file}"]
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        with open(tmp_path / f"dask-{len(processes)}.log", "w") as log:
            processes.append(
                subprocess.Popen([*command, *common], stderr=log, env=environment, cwd=tmp_path)
            )

    try:
        start("scheduler", "--port=0")
        for _ in range(2):
            start("worker", "--nthreads=1", "--no-nanny")
        for log in ("dask-1.log", "dask-2.log"):
            wait_for(lambda log=log: "Registered to" in (tmp_path / log).read_text())
        yield json.loads(address_file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_dask_cluster_gives_the_same_bytes_though_a_worker_is_killed(
    dask_cluster, small_shop, start, write_csv, tmp_path
):
    (address, workers), (log, catalog) = dask_cluster, small_shop
    header, *rows = csv.reader(log.read_text().splitlines())
    rows = [[*row, f"visitor {number // 40}"] for number, row in enumerate(rows)]
    for part in range(12):
        write_csv(f"log-{part}.csv", [*header, "visitor_id"], *rows[part::12])
    logs = tmp_path / "log-*.csv"
    preprocess([logs], catalog, tmp_path / "embedded")

    job = start(
        "preprocess",
        f"--flagfile={ROOT / 'pipelines/dask.flags'}",
        f"--beam_option=--dask_client_address={address}",
        logs=logs,
        catalog=catalog,
        data_dir=tmp_path / "cluster",
        scratch_dir=tmp_path / "scratch",
        partitions=8,
    )
    wait_for(lambda: job.poll() is not None or list(tmp_path.glob("scratch/*/read-*.result")))
    assert job.poll() is None, job.stderr.read()
    workers[0].kill()
    _, errors = job.communicate(timeout=240)
    assert (job.returncode, errors) == (0, "")
    assert contents(tmp_path / "cluster") == contents(tmp_path / "embedded")
    assert not list((tmp_path / "scratch").iterdir())


def test_worker_processes_give_the_same_bytes(run, small_shop, tmp_path):
    log, catalog = small_shop
    preprocess([log], catalog, tmp_path / "threads")
    flags = f"--flagfile={ROOT / 'pipelines/processes.flags'}"
    result = run(
        "preprocess", flags, logs=log, catalog=catalog, data_dir=tmp_path / "p", partitions=8
    )
    assert result.returncode == 0, result.stderr
    assert contents(tmp_path / "p") == contents(tmp_path / "threads")


class MockFileSystem(LocalFileSystem):
    """The local disk under mock://, a name that only Beam's file systems can open."""

    @classmethod
    def scheme(cls):
        return "mock"

    def _path_open(self, path, *arguments):
        Path(local(path)).parent.mkdir(parents=True, exist_ok=True)
        return super()._path_open(local(path), *arguments)

    def create(self, path, mime_type, compression_type):
        return self._path_open(path, "wb", mime_type, compression_type)

    def _list(self, prefix):
        files = (path for path in Path(local(prefix)).rglob("*") if path.is_file())
        return [FileMetadata(f"mock://{path}", path.stat().st_size) for path in files]

    def _url_dirname(self, path):
        return path.rpartition("/")[0]

    def exists(self, path):
        return os.path.exists(local(path))

    def metadata(self, path):
        return FileMetadata(path, os.path.getsize(local(path)))

    def checksum(self, path):
        return super().checksum(local(path))

    def rename(self, sources, targets):
        super().rename([*map(local, sources)], [*map(local, targets)])

    def delete(self, paths):
        for path in paths:
            os.remove(local(path))


def local(path):
    return path.removeprefix("mock://")


def test_logs_catalogue_and_scratch_may_be_on_another_file_system(small_shop, tmp_path):
    log, catalog = small_shop
    preprocess([log], catalog, tmp_path / "local")
    urls = [f"mock://{log.parent}/{log.stem}*"], f"mock://{catalog}"
    preprocess(*urls, tmp_path / "remote", scratch_dir=f"mock://{tmp_path}/scratch")
    expected, found = contents(tmp_path / "local"), contents(tmp_path / "remote")
    assert {n for n in expected if expected[n] != found[n]} <= {"audit.json", "manifest.json"}
    assert not [path for path in (tmp_path / "scratch").rglob("*") if path.is_file()]
    with pytest.raises(UserError, match="no file system for unheard://"):
        preprocess(["unheard://log.csv"], catalog, tmp_path / "none")
