import errno
import itertools
import json
import os
import shutil
import stat
from pathlib import Path

import pytest

from amzn_match.artifacts import (
    Manifest,
    fingerprint,
    is_current,
    locked,
    read_manifest,
    reading,
    replacing,
)
from amzn_match.artifacts.folders import staging
from amzn_match.artifacts.index_versions import live_version, publish, roll_back
from amzn_match.errors import UserError


def produce(folder, content, fail=False):
    with replacing(folder, "data") as partial:
        (partial / "result").write_text(content)
        Manifest("data", content, {}, {}).write(partial, partial.iterdir())
        if fail:
            raise OSError("No space left on device")


def test_a_failed_run_leaves_the_earlier_result(tmp_path):
    produce(tmp_path / "data", "first")
    with pytest.raises(OSError, match="No space"):
        produce(tmp_path / "data", "second", fail=True)
    assert is_current(tmp_path / "data", "data", "first")
    assert not list(tmp_path.rglob("*.partial"))


def test_the_users_files_are_never_lost(tmp_path):
    produce(tmp_path / "data", "first")
    (tmp_path / "data/notes").write_text("mine")
    produce(tmp_path / "data", "second")
    assert (tmp_path / "data/notes").read_text() == "mine"
    with pytest.raises(UserError, match="did not write"):
        produce(tmp_path, "third")
    assert is_current(tmp_path / "data", "data", "second")


def test_a_second_run_into_one_folder_is_refused(tmp_path):
    with replacing(tmp_path / "data", "data"), pytest.raises(UserError, match="Another run"):
        produce(tmp_path / "data", "second")


def test_damaged_mistaken_and_newer_folders_are_named(tmp_path):
    folder = tmp_path / "data"
    produce(folder, "first")
    with pytest.raises(UserError, match="holds the data, not the index"):
        read_manifest(folder, "index")
    (folder / "result").write_text("fi")
    with pytest.raises(UserError, match="result is missing or damaged"):
        read_manifest(folder, "data")
    (folder / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="newer"):
        read_manifest(folder, "data")


def publish_index(folder, content):
    with locked(folder), staging(folder) as partial:
        (partial / "result").write_text(content)
        Manifest("index", fingerprint(content), {}, {}).write(partial, partial.iterdir())
        publish(folder, partial, keep=3)


def live(folder):
    read_manifest(folder, "index", verify=True)
    return (live_version(folder) / "result").read_text()


@pytest.mark.parametrize("write", [produce, publish_index])
def test_a_folder_stays_itself_as_a_mount_point_must(tmp_path, write):
    (folder := tmp_path / "mounted").mkdir(mode=0o700)
    (folder / "lost+found").mkdir()
    before, parent = folder.stat(), tmp_path.stat()
    for content in ("first", "second"):
        write(folder, content)
    assert (folder.stat().st_ino, stat.S_IMODE(folder.stat().st_mode)) == (before.st_ino, 0o700)
    assert tmp_path.stat().st_mtime_ns == parent.st_mtime_ns


def test_three_versions_are_kept_and_rollback_skips_one_that_was_rolled_back(tmp_path):
    for content in "abcd":
        publish_index(tmp_path, content)
    assert len(list((tmp_path / "versions").iterdir())) == 3
    (live_version(tmp_path) / "result").unlink()
    roll_back(tmp_path)
    assert live(tmp_path) == "c"
    publish_index(tmp_path, "e")
    for expected in "cb":
        roll_back(tmp_path)
        assert live(tmp_path) == expected
    with pytest.raises(UserError, match="no earlier version"):
        roll_back(tmp_path)


@pytest.mark.parametrize("write", [produce, publish_index])
def test_a_kill_before_any_rename_or_deletion_loses_nothing(tmp_path, monkeypatch, write):
    folder, snapshots = tmp_path / "folder", itertools.count()
    write(folder, "first")

    def after_a_snapshot(step):
        def stepped(*arguments, **keywords):
            shutil.copytree(folder, tmp_path / f"killed-{next(snapshots)}")
            return step(*arguments, **keywords)

        return stepped

    with monkeypatch.context() as patched:
        for name in ("replace", "unlink"):
            patched.setattr(Path, name, after_a_snapshot(getattr(Path, name)))
        write(folder, "second")
    assert next(snapshots) > 5
    for killed in tmp_path.glob("killed-*"):
        if write is publish_index:
            assert live(killed) in ("first", "second")
        write(killed, "third")
        assert [path.read_text() for path in killed.rglob("result")].count("third") == 1
        assert not list(killed.glob(".*"))


def test_an_index_is_on_the_disk_before_the_manifest_points_to_it(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor).st_ino))
    publish_index(tmp_path, "a")
    order = [live_version(tmp_path) / "result", tmp_path / "versions", tmp_path / "manifest.json"]
    places = [flushed.index(path.stat().st_ino) for path in (*order, tmp_path)]
    assert places == sorted(places)


def test_a_lack_of_memory_is_not_called_damage(tmp_path):
    produce(tmp_path, "first")
    with pytest.raises(OSError, match="allocate"), reading(tmp_path, "data"):
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
