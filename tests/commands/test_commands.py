import json
import subprocess
import sys
from pathlib import Path

import pytest

from amzn_match.__main__ import NAMES

PAPER_FLAGS = Path(__file__).parents[2] / "experiments/paper.flags"


def test_help_shows_only_the_commands_flags_and_loads_no_framework():
    script = (
        "import atexit, sys; from amzn_match.__main__ import main;"
        "atexit.register(lambda: print({'tensorflow', 'apache_beam'} & set(sys.modules))); main()"
    )
    helps = {
        name: subprocess.check_output([sys.executable, "-c", script, name, "--help"], text=True)
        for name in NAMES
    }
    assert all(text.endswith("set()\n") and ".;" not in text for text in helps.values())
    assert [name for name in NAMES if "--embedding_shards" in helps[name]] == ["fit", "train"]
    assert helps["fit"].split("\n\n")[2].count("\n  --") < 10
    assert "\n  --logs" in helps["fit"].split("\n\n")[2]


def test_the_demo_compares_with_bm25_without_noise(demo):
    folder, result = demo
    assert "Generated a shop" in result.stdout
    assert "Running Shoes" in result.stdout.split("'red sneakers'")[1].split("\n\n")[0]
    assert all(line.startswith("Training") for line in result.stderr.splitlines() if line)
    assert list((folder / "model/tensorboard").glob("events.out.tfevents.*"))
    assert (folder / "export/1/saved_model.pb").exists()


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("train", ["--step=3"], "Did you mean --steps?"),
        ("train", ["--data_dir={}/data"], "needs --model_dir"),
        ("train", ["--data_dir={}/data", "--model_dir={}/m", "--oov_bins=9"], "contradicts"),
        ("train", ["--data_dir={}/index", "--model_dir={}/m"], "holds the index"),
        ("fit", ["--catalog=c", "--output_dir={}/o", "--holdout=1"], "--holdout must be"),
        ("search", ["--index_dir={}/index", "--query=a", "--mode=fuzzy"], "--mode must be"),
        ("search", ["--index_dir={}/index", "--query=red", "shoes"], "Unexpected argument"),
        ("serve", ["--index_dir={}"], "/index?"),
        ("search", ["--flagfile={}/missing"], "missing"),
        ("evaluate", ["--index_dir={}/index"], "Give --data_dir"),
        ("index", ["--export_dir={}/export", "--catalog=none", "--index_dir={}/i"], "No file"),
    ],
)
def test_mistakes_get_one_short_error(demo, run, name, flags, message):
    result = run(name, *(flag.format(demo[0]) for flag in flags))
    assert result.returncode == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_one_flagfile_serves_every_command(call, small_shop, tmp_path):
    folders = [f"--{name}_dir={tmp_path}/{name}" for name in ("data", "model", "export", "index")]
    own = [f"--logs={small_shop[0]}", f"--catalog={small_shop[1]}", "--oov_bins=1000", "--steps=5"]
    (tmp_path / "flags").write_text("\n".join([f"--flagfile={PAPER_FLAGS}", *folders, *own]))
    for name in ("preprocess", "train", "export", "index", "evaluate"):
        result = call(name, flagfile=tmp_path / "flags")
        assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "index/manifest.json").read_text())["settings"]["loss"] == "hinge"
    result = call("search", flagfile=tmp_path / "flags", query="oak sofa", k=1)
    assert "Sofa" in result.stdout

    again = call("fit", flagfile=tmp_path / "flags", output_dir=tmp_path)
    assert again.stdout.count("is up to date") == 4
    changed = call("fit", flagfile=tmp_path / "flags", output_dir=tmp_path, holdout=0)
    assert "is up to date" not in changed.stdout
    assert (tmp_path / "export/2").is_dir()
    assert not (tmp_path / "report.html").exists()
