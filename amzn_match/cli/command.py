"""Runs a command: quick help, calm logging, and errors without tracebacks."""

import atexit
import contextlib
import dataclasses
import errno
import gc
import io
import itertools
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from amzn_match.cli.flags import Arguments, describe_flags
from amzn_match.errors import UserError
from amzn_match.runtime import configure_tensorflow
from amzn_match.settings import Settings

HELP_FLAGS = {"-h", "-help", "--help", "--helpfull", "--helpshort"}
_INTERRUPTED = 130
# Where Beam reports a cluster's job: its states, and its link.
_CLUSTER_PROGRESS = (
    "apache_beam.runners.dataflow",
    "apache_beam.runners.portability.portable_runner",
)
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_NO_MEMORY = re.compile(
    f"{os.strerror(errno.ENOMEM)}|OOM when allocating|bad_alloc|Out of Memory|MemoryError"
)


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    run: Callable[[Arguments], None]
    """Its docstring is the help text. It imports TensorFlow and Beam itself, to keep help quick."""
    required: Sequence[str]
    optional: Sequence[str] = ()
    settings: Sequence[type[Settings]] = ()
    common: Sequence[str] = ()
    """Of many flags, those that most users need. The help shows them first."""

    def help(self) -> str:
        usage = "".join(f" --{name}=..." for name in self.required)
        groups = {"More inputs": list(self.optional)} | {
            group.heading: [field.name for field in dataclasses.fields(group)]
            for group in self.settings
        }
        first = [*self.required, *(self.common or itertools.chain(*groups.values()))]
        sections = [
            f"{self.run.__doc__}",
            f"Usage: amzn-match {self.name}{usage} [--flagfile=FILE] [flags]",
            describe_flags(first),
        ]
        for heading, names in groups.items():
            if rest := [name for name in names if name not in first]:
                sections.append(f"{heading}:\n{describe_flags(rest)}")
        return "\n\n".join(sections)

    def main(self, argv: Sequence[str] | None = None) -> NoReturn:
        argv = sys.argv[1:] if argv is None else argv
        try:
            if HELP_FLAGS.intersection(argv):
                print(self.help(), flush=True)
            else:
                self._run(Arguments(argv))
        except UserError as error:
            sys.exit(f"Error: {error}")
        except BrokenPipeError:
            os._exit(1)
        except ModuleNotFoundError as error:
            sys.exit(
                f"Error: `{self.name}` needs {error.name}, which only the full install has. In the "
                "clone, run `pip install .` without AMZN_MATCH_INSTALL=serving."
            )
        except KeyboardInterrupt:
            print("\nStopped. The same command carries on from here.", file=sys.stderr)
            sys.exit(_INTERRUPTED)
        except Exception as error:
            # TensorFlow, DuckDB and Beam wrap the system's error in their own.
            if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
                sys.exit("Error: Out of memory. Nothing was lost: run it again with more.")
            if isinstance(error, OSError):
                sys.exit(f"Error: {error}. Check the path, its permissions and the free space.")
            if cause := next((text for text in _NO_ROOM if text in str(error)), None):
                sys.exit(f"Error: {cause}. Make room, and run the same command again.")
            raise
        sys.exit(0)

    def _run(self, arguments: Arguments) -> None:
        if arguments.loose and not ("logs" in self.optional and arguments["logs"]):
            raise UserError(
                f"Unexpected argument {arguments.loose[0]!r}. Quote a value that has spaces."
            )
        if missing := [f"--{name}" for name in self.required if not arguments[name]]:
            raise UserError(f"{self.name} needs {' and '.join(missing)}. See --help.")
        for group in self.settings:
            arguments.settings(group)
        configure_process()
        with self._local_data_dir(arguments):
            self.run(arguments)

    @contextlib.contextmanager
    def _local_data_dir(self, arguments: Arguments) -> Iterator[None]:
        """A command that only reads a data folder gets a copy of one that is in a bucket."""
        is_read = "data_dir" in (*self.required, *self.optional) and self.name != "preprocess"
        if not (is_read and "://" in (arguments["data_dir"] or "")):
            yield
            return
        from amzn_match import remote_folders

        with remote_folders.downloaded(arguments["data_dir"], arguments["beam_option"]) as copy:
            arguments["data_dir"] = str(copy)
            yield


def configure_process() -> None:
    configure_tensorflow()
    atexit.register(gc.freeze)  # Collecting TensorFlow's objects at exit would take a second.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(level=logging.ERROR)
    logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)
    logging.getLogger("apache_beam").setLevel(logging.CRITICAL)  # It logs what it then raises.
    for logger in map(logging.getLogger, ("amzn_match", *_CLUSTER_PROGRESS)):
        logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
        logger.setLevel(logging.INFO)


@contextlib.contextmanager
def fewer_pauses() -> Iterator[None]:
    """The job's threads need Python's lock only between Arrow's calls, and make few cycles."""
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(0.0005)
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
