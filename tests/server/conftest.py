import contextlib
import csv
import shutil

import httpx
import pytest

from amzn_match.stages.index import update_index

SCRIPT_TITLE = "Hammock <script>window.broken = true</script><img src=x onerror='window.broken=1'>"


@pytest.fixture(scope="session")
def serving(start):
    @contextlib.contextmanager
    def serve(index_dir, *flags, **settings):
        process = start("serve", *flags, index_dir=index_dir, port=0, **settings)
        try:
            line = process.stdout.readline()
            assert line.startswith("Serving"), process.stderr.read()
            with httpx.Client(base_url=line.split()[-1], trust_env=False, timeout=30) as client:
                client.process = process
                yield client
        finally:
            process.terminate()
            _, errors = process.communicate(timeout=30)
        assert errors == ""

    return serve


@pytest.fixture(scope="session")
def script_title():
    return SCRIPT_TITLE


@pytest.fixture(scope="session")
def server(demo, serving, tmp_path_factory):
    """The demo shop and one hostile title, in a real server process."""
    folder = tmp_path_factory.mktemp("served")
    with open(folder / "changes.csv", "w", newline="") as file:
        csv.writer(file).writerows([("product_id", "title"), ("<b>1</b>", SCRIPT_TITLE)])
    update_index(shutil.copytree(demo[0] / "index", folder / "index"), folder / "changes.csv")
    with serving(folder / "index") as client:
        client.index_dir = folder / "index"
        yield client
