"""Search is a good guest in a user's process."""

import shutil
import subprocess
import sys

import pytest

from amzn_match.retrieval.stores import vector_index
from amzn_match.stages.index import build_index

IN_A_USERS_PROCESS = """
import gc, logging, os, signal, sys

def state():
    return dict(os.environ), gc.get_threshold(), gc.get_freeze_count(), sys.getswitchinterval(), \\
        list(logging.root.handlers), signal.getsignal(signal.SIGTERM)

before = state()
from amzn_match import Index
from amzn_match.retrieval.stores import vector_index
vector_index.MAX_EXACT_PRODUCTS = 100  # So that Faiss is called too.
index = Index.load(sys.argv[1])
queries = [f"oak sofa {number}" for number in range(200)]
expected = list(index.search_all(queries)), index.encode(queries * 200).sum()
assert state() == before
assert not {"tensorflow", "apache_beam", "pyarrow"} & set(sys.modules)

signal.alarm(60)
if child := os.fork():
    sys.exit(os.waitpid(child, 0)[1])
signal.alarm(60)
again = Index.load(sys.argv[1])
os._exit((list(index.search_all(queries)), again.encode(queries * 200).sum()) != expected)
"""
COMMAND = (
    "import sys; sys.modules.update(tensorflow=None, apache_beam=None, keras=None);"
    "from amzn_match.__main__ import main; main()"
)


def test_an_index_changes_nothing_and_works_after_a_fork(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_index, "MAX_EXACT_PRODUCTS", 100)
    build_index(demo[0] / "export", demo[0] / "shop/generated_catalog.csv", tmp_path)
    result = subprocess.run(
        [sys.executable, "-c", IN_A_USERS_PROCESS, tmp_path], capture_output=True, env={}
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        "search --query=sofa",
        "search --queries={demo}/data/queries.tsv --run_file=run.txt",
        "update --changes={demo}/shop/generated_catalog.csv",
        "evaluate --data_dir={demo}/data",
        "vectors --output_dir=vectors",
    ],
)
def test_commands_that_need_neither_tensorflow_nor_beam(demo, tmp_path, flags):
    shutil.copytree(demo[0] / "index", tmp_path / "index")
    command = [
        sys.executable,
        "-c",
        COMMAND,
        *flags.format(demo=demo[0]).split(),
        "--index_dir=index",
    ]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")


def test_kernels_run_where_no_folder_can_hold_their_cache():
    code = "from amzn_match.text.words import Words; print(Words.split(b'a b\\n').by_text())"
    # This locator takes only NUMBA_CACHE_DIR, which is not set.
    env = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    assert result.stdout == "[['a', 'b']]\n", result.stderr
