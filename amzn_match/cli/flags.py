"""absl flags for every path and setting, so that one flagfile serves all commands."""

import dataclasses
import difflib
import glob
import os
import textwrap
import typing
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from absl import flags

from amzn_match import config
from amzn_match.artifacts import Manifest
from amzn_match.errors import UserError
from amzn_match.settings import Settings, as_dict

_TEXT_FLAGS = {
    "catalog": "The catalogue: a CSV, TSV, JSON Lines, Parquet or XML file, or a glob.",
    "data_dir": "The folder of TFRecords, vocabulary and held-out queries. May be a URL.",
    "model_dir": "The folder of checkpoints and TensorBoard logs.",
    "export_dir": "The folder of numbered SavedModels.",
    "index_dir": "The folder that holds all that search needs.",
    "output_dir": "The folder for the results.",
    "warm_start": "An earlier model's folder. Training starts from its tokens' rows.",
    "changes": "A catalogue of the products to add or replace, each with all of its variants. "
    "Or only ids, with a price or stock column.",
    "deletions": "A file with a product_id column, of the products to delete.",
    "query": "The text to search for. An empty one lists all products.",
    "event_dir": "Where to log searches and events. Without it, nothing is logged.",
    "rules": "A file of synonyms, pins, hidden products, boosts and redirects.",
    "queries": "A file of id<TAB>text lines.",
    "run_file": "Where to write the TREC run.",
    "qrels": "Judgments: Quepid's, ESCI's, WANDS's label.csv, or TREC qrels with --queries.",
    "judged_queries": "The id<TAB>text lines for TREC qrels that are given as --logs.",
    "scratch_dir": "Where the Beam job's workers keep their files. A cluster needs one that all "
    "machines share. Default: within --data_dir.",
    "live_run": "Your live engine's TREC run on the same queries, shown as one more column.",
}
_LIST_FLAGS = {
    "logs": "Files or globs of logs or judgments, separated by commas, or an --event_dir. Omit it "
    "to train on the catalogue alone.",
    "beam_option": "An option for Beam or its file systems, such as "
    "--beam_option=--runner=DaskRunner. May repeat.",
}
_DEFINERS: dict[Any, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
    list: flags.DEFINE_multi_string,
}


def define_flags() -> flags.FlagValues:
    """In a registry of their own, apart from the flags that TensorFlow defines."""
    values = flags.FlagValues()
    flags.DEFINE_boolean("list_filters", False, "List what can be filtered by.", flag_values=values)
    for name, text in _TEXT_FLAGS.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    for name, text in _LIST_FLAGS.items():
        flags.DEFINE_multi_string(name, [], text, flag_values=values)
    for group in Settings.__subclasses__():
        for field in dataclasses.fields(group):
            kind = (*typing.get_args(field.type), field.type)[0]
            kind = tuple if typing.get_origin(field.type) is tuple else kind
            text = field.metadata["help"]
            if choices := field.metadata["choices"]:
                text += f" One of: {', '.join(choices)}."
            # A second --filter must add to the first, not replace it.
            define = _DEFINERS[list if field.name == "filter" else kind]
            define(field.name, field.default, text, flag_values=values)
    return values


class Arguments:
    """A parsed command line."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._flags = define_flags()
        try:
            _, *self.loose = self._flags(["", *arguments])
        except flags.UnrecognizedFlagError as error:
            near = difflib.get_close_matches(error.flagname, list(self._flags), 1)
            hint = f"Did you mean --{near[0]}?" if near else "See --help."
            raise UserError(f"There is no flag --{error.flagname}. {hint}") from None
        except flags.Error as error:
            raise UserError(f"{error}. See --help.") from None

    def __getitem__(self, name: str) -> Any:
        return self._flags[name].value

    def __setitem__(self, name: str, value: Any) -> None:
        self._flags[name].value = value

    def path(self, name: str, may_be_url: bool = False) -> Any:
        """With ~ expanded, which a shell leaves alone after `=` and in a flagfile."""
        if name.endswith("_dir") and not may_be_url and "://" in (self[name] or ""):
            raise UserError(f"--{name} must be a local folder, or one on a mounted disk.")
        return os.path.expanduser(self[name]) if self[name] else None

    @property
    def logs(self) -> list[str]:
        """Loose arguments count too, as a shell leaves them from `--logs *.csv`."""
        return [
            f"{glob.escape(path)}/events-*.jsonl" if os.path.isdir(path) else path
            for value in [*self["logs"], *self.loose]
            for path in ([value] if os.path.exists(value) else value.split(","))
        ]

    def given(self) -> dict[str, Any]:
        return {name: self[name] for name in self._flags if self._flags[name].present}

    def settings[AnySettings: Settings](self, group: type[AnySettings]) -> AnySettings:
        return group.pick(self.given())

    def check_against(self, manifest: Manifest, folder: object) -> None:
        """Refuses a flag that asks for something other than what an earlier stage did."""
        # A folder from before a setting existed was made as its default would make it.
        settings = as_dict(config.DataSettings()) | manifest.settings
        for name, value in self.given().items():
            recorded = settings.get(name, value)
            chosen = manifest.facts.get("plan", {}).get(name, recorded)
            if value not in (recorded, chosen):
                raise UserError(
                    f"--{name}={value} contradicts {folder}, which was made with "
                    f"{'the default' if chosen is None else chosen}. Drop the flag, or run the "
                    "earlier stages again with it."
                )


def describe_flags(names: Iterable[str]) -> str:
    values, lines = define_flags(), []
    for flag in (values[name] for name in names):
        default = f"{flag.default:.4g}" if isinstance(flag.default, float) else flag.default
        suffix = "" if default in (None, []) else f" Default: {default}."
        lines.append(f"  --{'[no]' if flag.boolean else ''}{flag.name}")
        text = flag.help.partition(";\n")[0]  # absl adds a line to a flag that may repeat.
        lines.append(textwrap.indent(textwrap.fill(text + suffix, 90), " " * 6))
    return "\n".join(lines)
