import gzip
import resource
import shutil
import signal
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from amzn_match import Index, UserError, artifacts
from amzn_match.artifacts.exports import latest_export
from amzn_match.config import ModelSettings, TrainSettings
from amzn_match.stages.export import export
from amzn_match.stages.index import build_index
from amzn_match.stages.preprocess import preprocess
from amzn_match.stages.train import train
from amzn_match.stages.vectors import write_vectors

needs_limits = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="It needs Linux")
SMALL = ModelSettings(64), TrainSettings(steps=30)
# Each stage's folder, its flags, and the same as a call.
STAGES = {
    "preprocess": (
        "data",
        "--logs={}/log.csv --catalog={}/catalog.csv --data_dir={}/data",
        lambda at: preprocess([at / "log.csv"], at / "catalog.csv", at / "data"),
    ),
    "train": (
        "model",
        "--data_dir={}/data --model_dir={}/model --embedding_dim=64 --steps=30",
        lambda at: train(at / "data", at / "model", *SMALL),
    ),
    "export": (
        "export",
        "--model_dir={}/model --export_dir={}/export",
        lambda at: export(at / "model", at / "export"),
    ),
    "index": (
        "index",
        "--export_dir={}/export --catalog={}/catalog.csv --index_dir={}/index",
        lambda at: build_index(at / "export", at / "catalog.csv", at / "index"),
    ),
    "vectors": (
        "vectors",
        "--index_dir={}/index --output_dir={}/vectors",
        lambda at: write_vectors(at / "index", at / "vectors"),
    ),
}


def finish(folder, start="preprocess"):
    names = list(STAGES)
    for name in names[names.index(start) :]:
        STAGES[name][2](folder)
    return (folder / "vectors/vectors.parquet").read_bytes()


def manifest_of(folder, stage):
    kind = STAGES[stage][0]
    return artifacts.read_manifest(latest_export(folder / kind), kind, verify=True)


@pytest.fixture(scope="module")
def reference(small_shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    for source, name in zip(small_shop, ("log.csv", "catalog.csv"), strict=True):
        shutil.copy(source, folder / name)
    return folder, finish(folder)


@pytest.fixture
def work(reference, tmp_path):
    return shutil.copytree(reference[0], tmp_path / "work")


@needs_limits
@pytest.mark.parametrize("stage", STAGES)
def test_after_a_full_disk_and_a_kill_a_rerun_gives_the_same_bytes(stage, work, reference, start):
    kind, flags, _ = STAGES[stage]
    flags = flags.replace("{}", str(work)).split()
    shutil.rmtree(work / kind)

    full = start(stage, *flags)
    resource.prlimit(full.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
    *_, last = errors = full.communicate(timeout=120)[1].splitlines()
    assert (full.returncode, last[:6]) == (1, "Error:"), errors
    assert all(line.startswith(("Training", "Error")) for line in errors if line)

    for leftover in work.rglob("*.partial"):
        shutil.rmtree(leftover)
    killed = start(stage, *flags)
    while killed.poll() is None and not any(work.rglob("*.partial")):
        time.sleep(0.001)
    killed.kill()
    killed.communicate()
    if not (work / kind / "manifest.json").exists():  # The last stage may outrun the signal.
        assert killed.returncode == -signal.SIGKILL
        with pytest.raises(UserError, match="not a finished"):
            manifest_of(work, stage)
    assert finish(work, stage) == reference[1]
    assert not list(work.rglob("*.partial"))


@pytest.mark.parametrize("fault", ["truncated", "altered", "manifest"])
@pytest.mark.parametrize("stage", list(STAGES)[:-1])
def test_a_damaged_folder_is_refused_and_a_rerun_mends_it(stage, fault, work, reference):
    folder, files = latest_export(work / STAGES[stage][0]), manifest_of(work, stage).files
    path = folder / ("manifest.json" if fault == "manifest" else max(files, key=files.get))
    content = path.read_bytes()
    damaged = {
        "truncated": content[:-9],
        "altered": content[:999] + bytes([content[999] ^ 1]) + content[1000:],
        "manifest": content.replace(b'"unigrams": 125000', b'"unigrams": 0'),
    }
    path.write_bytes(damaged[fault])
    following = list(STAGES)[list(STAGES).index(stage) + 1]
    shutil.rmtree(work / STAGES[following][0])
    with pytest.raises(UserError, match=f"{path.name} .*damaged. Run `amzn-match {stage}`"):
        STAGES[following][2](work)
    if fault == "altered":
        assert finish(work, stage) == reference[1]


@pytest.mark.parametrize("stage", STAGES)
def test_a_second_run_is_refused_and_strangers_files_survive(stage, work):
    folder, call = work / STAGES[stage][0], STAGES[stage][2]
    shutil.rmtree(folder)
    with artifacts.locked(folder), pytest.raises(UserError, match="Another run"):
        call(work)
    theirs = {"manifest.json": '{"name": "my app"}', "notes.txt": "mine"}
    folder.mkdir(exist_ok=True)
    for name, text in theirs.items():
        (folder / name).write_text(text)
    with pytest.raises(UserError, match="did not write"):
        call(work)
    assert {path.name: path.read_text() for path in folder.iterdir()} == theirs


def test_a_change_of_the_same_size_reaches_every_stage(work, reference):
    catalog = work / "catalog.csv"
    catalog.write_text(catalog.read_text().replace("Sofa", "Sofx"))
    assert finish(work) != reference[1]
    assert "Sofx" in Index.load(work / "index").search("sofx")[0].title


HEADER = b"query,product_id,event\n"
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
HOSTILE = {
    "cell.csv": (lambda: HEADER + b"a" * (64 << 20) + b",1,click\n", "more than 16 MB"),
    "bomb.csv.gz": (
        lambda: gzip.compress(HEADER) + gzip.compress(b"a,00001,click\n" * 1_000_000) * 1000,
        "200 times its size",
    ),
    "nested.jsonl": (lambda: b'{"a":' * 1_000_000, "not JSON Lines"),
    "laughs.xml": (
        lambda: (
            f'<!DOCTYPE r [<!ENTITY e0 "ha">{LAUGHS}]><r><item><id>&e9;</id></item></r>'.encode()
        ),
        "entit",
    ),
}


@needs_limits
@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_files_are_refused_under_a_memory_cap(name, small_shop, start, tmp_path):
    content, message = HOSTILE[name]
    (tmp_path / name).write_bytes(content())
    inputs = {"logs": small_shop[0], "catalog": small_shop[1]}
    inputs["catalog" if name.endswith(".xml") else "logs"] = tmp_path / name
    job = start("preprocess", data_dir=tmp_path / "data", **inputs)
    resource.prlimit(job.pid, resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    (line,) = job.communicate(timeout=120)[1].splitlines()
    assert (job.returncode, name in line, message in line) == (1, True, True), line


def test_a_huge_parquet_cell_is_refused(tmp_path):
    pq.write_table(pa.table({"product_id": ["1"], "title": ["a" * (17 << 20)]}), tmp_path / "c.pq")
    with pytest.raises(UserError, match="more than 16 MB"):
        preprocess([], tmp_path / "c.pq", tmp_path / "data")
