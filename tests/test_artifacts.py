import json

import pytest

from amzn_match.artifacts import Manifest, is_current, read_manifest, replacing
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
    assert not list(tmp_path.glob("*.partial"))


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
