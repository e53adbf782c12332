"""Reruns the paper's experiments on any log. Finished rows are kept, so a rerun resumes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from absl import app, flags

from amzn_match import preprocess
from amzn_match.artifacts import fingerprint, write_text
from amzn_match.settings import as_dict
from amzn_match.storage import digest, expand
from experiments import markdown, options
from experiments.paper import plots, row, scaling
from experiments.paper.tables import TABLES_FOLDER, Table
from experiments.processes import PAPER_FLAGS, ROOT, run_module
from experiments.variants.inputs import mark_attributes

_ALL = [*sorted(path.stem for path in TABLES_FOLDER.glob("*.flags")), "scaling"]
_TABLES = flags.DEFINE_list("tables", _ALL, "The tables to run, by name or by flagfile.")
_BUDGET = flags.DEFINE_string(
    "budget", str(ROOT / "experiments/budget.flags"), "Every row's flags."
)
_JOBS = flags.DEFINE_integer("jobs", 2, "Rows to train at once. Each needs up to 4 GB.")
_VECTORS = flags.DEFINE_string(
    "word_vectors", None, "A word2vec or GloVe text file. Default: word2vec on the catalogue."
)
_DEFAULT_RECIPE = "--default_recipe"


def prepare(own_flags: Sequence[str]) -> list[str]:
    """A row's whole command line. Makes its data folder, which rows with equal tokens share."""
    base = [] if _DEFAULT_RECIPE in own_flags else [PAPER_FLAGS]
    argv = [*base, f"--flagfile={_BUDGET.value}", *options.input_flags()]
    argv += [flag for flag in own_flags if flag != _DEFAULT_RECIPE]
    argv += [f"--word_vectors={_VECTORS.value}"] * bool(_VECTORS.value)
    own, arguments = row.parse(argv)
    digests = list(map(digest, expand([*arguments.logs, arguments["catalog"]])))
    settings = as_dict(*map(arguments.settings, preprocess.COMMAND.settings))
    marked = own.model == "per_attribute"
    folder = options.work_dir() / "data" / fingerprint(digests, settings, marked)
    if marked:
        mark_attributes(arguments["catalog"], folder.with_suffix(".parquet"))
        arguments["catalog"] = str(folder.with_suffix(".parquet"))
    arguments["data_dir"] = str(folder)
    preprocess.run(arguments)
    return [*argv, f"--data_dir={folder}"]


def result_file(argv: Sequence[str]) -> Path:
    """Named after the flags' values, so that equal rows of different tables run once."""
    own, arguments = row.parse(argv)
    vectors = digest(own.word_vectors) if own.pretrained and own.word_vectors else None
    own_values = own.flag_values_dict() | {"word_vectors": vectors}
    return options.work_dir() / "rows" / f"{fingerprint(own_values, arguments.given())}.npz"


def run_tables(tables: Sequence[Table]) -> None:
    commands = {(t.name, name): prepare(own) for t in tables for name, own in t.rows.items()}
    files = {key: result_file(argv) for key, argv in commands.items()}
    missing = {path: key for key, path in files.items() if not path.exists()}
    print(f"{len(missing)} of {len(set(files.values()))} rows to run.", flush=True)

    def run(path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        seconds = run_module("experiments.paper.row", path, *commands[missing[path]]).seconds
        print(f"{': '.join(missing[path])} ({seconds:.0f} s)", flush=True)

    with ThreadPoolExecutor(_JOBS.value) as pool:
        list(pool.map(run, missing))
    for table in tables:
        results = {name: dict(np.load(files[table.name, name])) for name in table.rows}
        if table.plot:
            plots.PLOTS[table.plot](results, options.results_dir() / f"{table.name}.png")
        markdown.publish(_section_file(table.name), *table.sections(results))


def _section_file(name: str) -> Path:
    return options.work_dir() / "sections" / f"{name}.md"


def main(_: list[str]) -> None:
    options.results_dir().mkdir(parents=True, exist_ok=True)
    names = [name for name in _TABLES.value if name != "scaling"]
    paths = [TABLES_FOLDER / f"{name}.flags" if name in _ALL else Path(name) for name in names]
    run_tables(list(map(Table.load, paths)))
    if "scaling" in _TABLES.value:
        plot = options.results_dir() / "scaling.png"
        sections = scaling.sections(prepare, options.work_dir() / "rows", plot)
        markdown.publish(_section_file("scaling"), *sections)

    budget = [line for line in Path(_BUDGET.value).read_text().splitlines() if line[:2] == "--"]
    introduction = (
        f"# The paper's experiments\n\nData: `{options.data_name()}`. "
        f"Every row is `experiments/paper.flags` with `{' '.join(budget)}` and its own change, "
        "scored on the held-out queries. Intervals are 95% over queries, and paired for "
        "differences. They leave out the variation between seeds. A tie allows 0.01. "
        f"Rows ran {_JOBS.value} at a time, so their CPU times are rough. "
        f"{markdown.machine('keras')}\n"
    )
    finished = map(_section_file, dict.fromkeys([*_ALL, *(path.stem for path in paths)]))
    page = "\n".join([introduction, *(path.read_text() for path in finished if path.exists())])
    write_text(options.results_dir() / "paper.md", page)


if __name__ == "__main__":
    app.run(main)
