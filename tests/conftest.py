import json
import os

from amzn_match.runtime import configure_tensorflow

configure_tensorflow()
# No test downloads a teacher, or finds one that was downloaded, unless it sets these itself.
# The user's own values go into a variable, since pytest's workers start with the changed ones.
os.environ.setdefault(
    "USERS_HUB_SETTINGS", json.dumps({k: v for k, v in os.environ.items() if k[:7] == "HF_HUB_"})
)
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.path.join(os.devnull, "hub")}

import csv  # noqa: E402
import importlib  # noqa: E402
import pickle  # noqa: E402
import shutil  # noqa: E402
import subprocess  # noqa: E402
import sys  # noqa: E402
from pathlib import Path  # noqa: E402
from unittest import mock  # noqa: E402

import filelock  # noqa: E402
import hypothesis  # noqa: E402
import pytest  # noqa: E402
import tensorflow as tf  # noqa: E402
from playwright.sync_api import sync_playwright  # noqa: E402

from amzn_match.config import RunSettings  # noqa: E402
from amzn_match.shop.simulation import write_shop  # noqa: E402
from amzn_match.training.distribute.placement import make_strategy  # noqa: E402

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
ROOT = Path(__file__).parent.parent

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")
# Devices can be added only before TensorFlow's first op. Each strategy is made once, and as in
# TensorFlow's own tests, groups of different sizes need different keys.
for shards in (3, 2):
    with mock.patch.object(tf.distribute.MirroredStrategy, "_collective_key_base", 10 * shards):
        make_strategy(RunSettings("model_parallel", embedding_shards=shards))


def command_line(name, *flags, **named):
    named_flags = [f"--{key}={value}" for key, value in named.items()]
    return [sys.executable, "-m", f"amzn_match.{name}", *map(str, flags), *named_flags]


@pytest.fixture(scope="session")
def start():
    """Starts a command in a new process, as a user would."""

    def start_command(name, *flags, env=(), **named):
        return subprocess.Popen(
            command_line(name, *flags, **named),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "PYTHONPATH": str(ROOT), **dict(env)},
        )

    return start_command


@pytest.fixture(scope="session")
def run(start):
    def run_command(name, *flags, **named):
        process = start(name, *flags, **named)
        out, err = process.communicate(timeout=300)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    return run_command


@pytest.fixture
def call(monkeypatch, capsys, caplog):
    """As `run`, but in this process, which has imported TensorFlow already."""
    monkeypatch.setattr("amzn_match.cli.command.configure_process", lambda: None)
    caplog.set_level("INFO", "amzn_match")

    def call_command(name, *flags, **named):
        _, _, module, *argv = command_line(name, *flags, **named)
        caplog.clear()
        with pytest.raises(SystemExit) as stop:
            importlib.import_module(module).COMMAND.main(argv)
        error, output = stop.value.code or "", caplog.text + capsys.readouterr().out
        return subprocess.CompletedProcess(argv, int(bool(error)), output, error)

    return call_command


@pytest.fixture(scope="session")
def online():
    """The variables with which a command may download."""
    cache = os.path.expanduser("~/.cache/huggingface/hub")
    usual = {"HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": cache}
    return usual | json.loads(os.environ["USERS_HUB_SETTINGS"])


@pytest.fixture(scope="session")
def service():
    """Where one of the services is. Without it the test fails, so that none is skipped."""

    def address(name):
        if not (value := os.environ.get(f"AMZN_MATCH_TEST_{name}")):
            pytest.fail("Run this test with `make test-services`.")
        return value

    return address


@pytest.fixture
def write_csv(tmp_path):
    def write(name, *rows):
        with open(tmp_path / name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        return str(tmp_path / name)

    return write


@pytest.fixture(scope="session")
def demo(tmp_path_factory, run):
    """The demo's folder and output: one default `fit` that many tests look at."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder, saved = shared / "demo", shared / "demo.pickle"
    with filelock.FileLock(shared / "demo.lock"):
        if not saved.exists():
            saved.write_bytes(pickle.dumps(run("demo", output_dir=folder)))
    result = pickle.loads(saved.read_bytes())
    assert result.returncode == 0, result.stderr
    return folder, result


@pytest.fixture(scope="session")
def demo_index(demo):
    from amzn_match.retrieval.index import Index

    return Index.load(demo[0] / "index")


@pytest.fixture(scope="session")
def small_shop(tmp_path_factory):
    """A log, and its catalogue as a plain table without variants."""
    log, feed = write_shop(tmp_path_factory.mktemp("shop"), searches=1500, products_per_kind=8)
    with open(feed) as source, open(plain := feed.with_name("catalog.csv"), "w") as file:
        rows = csv.DictReader(source)
        products = {r["item_group_id"] or r["id"]: (r["title"], r["department"]) for r in rows}
        header = ("product_id", "title", "department")
        csv.writer(file, lineterminator="\n").writerows(
            [header, *((name, *own) for name, own in products.items())]
        )
    return log, plain


@pytest.fixture(scope="session")
def small_data(tmp_path_factory, small_shop):
    """A data folder with every kind of token."""
    from amzn_match.config import TokenSettings
    from amzn_match.stages.preprocess import preprocess

    folder = tmp_path_factory.mktemp("small") / "data"
    tokens = TokenSettings(ngrams=300, crossing_trigrams=True, oov_bins=500)
    preprocess([small_shop[0]], small_shop[1], folder, tokens=tokens)
    return folder


@pytest.fixture
def open_page(request):
    """Opens an address in Chromium, where a script's error or a call to another host fails."""
    if not (CHROMIUM or request.node.get_closest_marker("services")):
        pytest.skip("Chromium is not on PATH")
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    def open_address(address, **options):
        page = browser.new_page(**options)
        page.route(lambda url: not url.startswith(("http://127.0.0.1:", "file:")), refuse)
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        yield open_address
        browser.close()
    assert faults == []
