"""Runs pipelines on the runner that the user chose, and brings their small results back."""

import contextlib
import functools
import logging
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions, StandardOptions
from apache_beam.transforms.combiners import ToDictCombineFn

from amzn_match import storage
from amzn_match.beam.scratch import Scratch, unload_catalog
from amzn_match.beam.shuffle import Group, GroupInRunner, GroupThroughFiles
from amzn_match.errors import UserError
from amzn_match.preprocessing.same_query import forget_queries

_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
_EMBEDDED_RUNNERS = ("fnapi", "direct", "prism")
# Each worker holds a few hundred MB, and more threads than this only queue for Python's lock.
_MAX_THREADS = 8
_RESULTS = beam.coders.FastPrimitivesCoder()
_log = logging.getLogger(__name__)
# It warns that threads in one process cannot work at once. Arrow's, NumPy's and DuckDB's do.
logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(
    lambda record: "direct_running_mode should be" not in str(record.msg)
)


class Runner:
    def __init__(self, beam_options: Sequence[str], scratch_dir: str | None) -> None:
        """Refuses a set-up that cannot work, and gives Beam's file systems their options."""
        # Beam's own default, DirectRunner, would first try to download the Prism runner.
        threads = min(os.cpu_count() or 1, _MAX_THREADS)
        self._flags = ["--runner=FnApiRunner", f"--direct_num_workers={threads}", *beam_options]
        self._options = PipelineOptions(self._flags)
        self._name = self._options.view_as(StandardOptions).runner
        self._is_embedded = any(name in self._name.lower() for name in _EMBEDDED_RUNNERS)
        self._is_dask = "dask" in self._name.lower()
        if self._is_dask:
            # Each of our elements is a large task. Beam knows this runner only by its full name.
            self._flags = ["--dask_partition_size=1", *self._flags, f"--runner={_DASK_RUNNER}"]
        storage.configure(self._flags)
        self._scratch_dir = scratch_dir
        self._check_scratch_dir()

    def _check_scratch_dir(self) -> None:
        is_url = storage.is_url(self._scratch_dir or "")
        if is_url:
            storage.check_scheme(self._scratch_dir or "")
        if "dataflow" in self._name.lower() and not is_url:
            raise UserError(f"{self._name}'s workers need a --scratch_dir in a bucket.")
        if not self._scratch_dir and not self._is_on_this_machine():
            raise UserError(
                f"{self._name}'s workers need a --scratch_dir that all of them and this machine "
                "can reach: in a bucket, or on a disk that all mount."
            )

    def _is_on_this_machine(self) -> bool:
        if self._is_dask:
            addresses = ("--dask_client_address", "--dask_scheduler_file")
            return not any(flag.startswith(addresses) for flag in self._flags)
        environment = self._options.view_as(PortableOptions).environment_type
        return self._is_embedded or environment == "LOOPBACK"

    @contextlib.contextmanager
    def started(self, default_scratch_dir: str) -> Iterator[None]:
        """Makes `scratch`, and deletes it at the end."""
        parent = storage.absolute(self._scratch_dir or default_scratch_dir).rstrip("/")
        self.scratch = Scratch(f"{parent}/scratch-{uuid.uuid4().hex}", tuple(self._flags))
        try:
            yield
        finally:
            unload_catalog()
            forget_queries()
            storage.delete_folder(self.scratch.folder)

    @property
    def group(self) -> Group:
        if self._is_embedded or self._is_dask:
            return functools.partial(GroupThroughFiles, self.scratch)
        return GroupInRunner

    def run(
        self, title: str, build: Callable[[beam.Pipeline], Mapping[str, beam.PCollection]]
    ) -> dict[str, Any]:
        """Runs the pipeline that `build` makes. It names PCollections of one element or none.

        Returns the elements, by name.
        """
        try:
            pipeline = beam.Pipeline(options=PipelineOptions(self._flags))
        except (ValueError, ImportError) as error:
            raise UserError(f"Beam refuses --beam_option: {str(error)[:300]}") from None
        named = [
            results | f"Name {name}" >> beam.Map(_named, name).with_output_types(tuple[str, Any])
            for name, results in build(pipeline).items()
        ]
        named.append(
            pipeline
            | "Always" >> beam.Create([("title", title)]).with_output_types(tuple[str, Any])
        )
        # All must end in the last transform, which is the only one that DaskRunner computes.
        name = f"results-{uuid.uuid4().hex}"
        _ = (
            named
            | "AllResults" >> beam.Flatten()
            | "Gather" >> beam.CombineGlobally(ToDictCombineFn()).without_defaults()
            | "SaveResults" >> beam.Map(_save, self.scratch, name)
        )
        _log.info("%s.", title)
        with self._explaining_failures():
            self._wait_for(pipeline.run())
        if not storage.match(self.scratch.path(name)):
            raise self.scratch.unshared_error()
        with storage.open_file(self.scratch.path(name)) as file:
            return _RESULTS.decode(file.read())

    def _wait_for(self, result: Any) -> None:
        """Dataflow prints its own link."""
        with contextlib.ExitStack() as stack:
            if self._is_dask:
                stack.callback(result.client.close)  # DaskRunner leaves its connection open.
                _log.info("Follow the job at %s", result.client.dashboard_link)
            elif ":" in (master := self._options.get_all_options().get("flink_master") or ""):
                _log.info("Follow the job at %s", master if "://" in master else f"http://{master}")
            result.wait_until_finish()

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, OSError) as error:
            if self._is_embedded:
                raise
            # A cluster's message is a whole traceback, which ends with the cause.
            cause = str(error).strip().rpartition("\n")[2][:500]
            raise UserError(f"The job failed on {self._name}: {cause}") from None


def _named(result: Any, name: str) -> tuple[str, Any]:
    return name, result


def _save(results: dict[str, Any], scratch: Scratch, name: str) -> None:
    with storage.creating(scratch.path(name)) as file:
        file.write(_RESULTS.encode(results))
