import os
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem

from amzn_match.beam.scratch import Scratch
from amzn_match.errors import UserError
from amzn_match.stages.preprocess import preprocess
from tests.beam.clusters import ROOT, Dask
from tests.beam.records import contents, without_paths
from tests.waiting import wait_for


def test_a_dask_cluster_gives_the_same_bytes_though_a_worker_is_killed(
    visitor_logs, start, tmp_path
):
    logs, catalog, expected = visitor_logs
    folders = {"data_dir": tmp_path / "data", "scratch_dir": tmp_path / "scratch"}
    with Dask(tmp_path) as dask:
        job = start("preprocess", *dask.flags, logs=logs, catalog=catalog, partitions=3, **folders)
        wait_for(lambda: job.poll() is not None or len(list(tmp_path.glob("scratch/*/*"))) > 2)
        assert job.poll() is None, job.stderr.read()
        dask.kill_a_worker()
        _, errors = job.communicate(timeout=240)
    assert (job.returncode, errors) == (0, "")
    assert contents(tmp_path / "data") == contents(expected)
    assert not list((tmp_path / "scratch").iterdir())


def test_worker_processes_give_the_same_bytes(run, visitor_logs, tmp_path):
    logs, catalog, expected = visitor_logs
    flags = f"--flagfile={ROOT / 'pipelines/processes.flags'}"
    result = run(
        "preprocess", flags, logs=logs, catalog=catalog, data_dir=tmp_path / "data", partitions=3
    )
    assert result.returncode == 0, result.stderr
    assert contents(tmp_path / "data") == contents(expected)


@pytest.mark.parametrize(
    ("options", "scratch_dir"),
    [
        (["--runner=DaskRunner", "--dask_client_address=tcp://127.0.0.1:9"], None),
        (["--runner=FlinkRunner", "--flink_master=127.0.0.1:9"], None),
        (["--runner=DataflowRunner"], "local"),
    ],
)
def test_a_cluster_without_a_shared_folder_is_refused(options, scratch_dir, tmp_path, monkeypatch):
    monkeypatch.delattr(beam, "Pipeline")
    with pytest.raises(UserError, match="workers need a --scratch_dir"):
        preprocess([], "unread.csv", tmp_path, beam_options=options, scratch_dir=scratch_dir)


def test_workers_that_do_not_see_the_scratch_folder_say_so(small_shop, tmp_path, monkeypatch):
    def elsewhere(self, state):
        vars(self).update(state, folder=str(tmp_path / "the worker's own disk"))

    monkeypatch.setattr(Scratch, "__setstate__", elsewhere)
    with pytest.raises(UserError, match="workers do not share"):
        preprocess([small_shop[0]], small_shop[1], tmp_path / "data")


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
    assert without_paths(found) == without_paths(expected)
    assert not [path for path in (tmp_path / "scratch").rglob("*") if path.is_file()]
    with pytest.raises(UserError, match="no file system for unheard://"):
        preprocess(["unheard://log.csv"], catalog, tmp_path / "none")
