"""Runs a chain of steps as a Beam pipeline, and brings its small results back."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from amzn_match.beam.scratch import Scratch
from amzn_match.errors import UserError

Step = Callable[[int, Any], Iterable[tuple[int, Any]]]

_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
# Each worker holds a few hundred MB, and more threads than this only queue for Python's lock.
_MAX_THREADS = 8
# It warns that threads in one process cannot work at once. Arrow's, NumPy's and DuckDB's do.
logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(
    lambda record: "direct_running_mode should be" not in str(record.msg)
)


def pipeline_options(beam_options: Sequence[str]) -> list[str]:
    """Our defaults and then the user's options, which Beam's file systems get too."""
    # Beam's own default, DirectRunner, would first try to download the Prism runner.
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    flags = ["--runner=FnApiRunner", f"--direct_num_workers={threads}", *beam_options]
    options = PipelineOptions(flags)
    if "dask" in options.view_as(StandardOptions).runner.lower():
        # Each of our elements is a large task. Beam knows this runner only by its full name.
        flags = ["--dask_partition_size=1", *flags, f"--runner={_DASK_RUNNER}"]
    FileSystems.set_options(options)
    return flags


class Runner:
    """Its pipelines are straight lines without side inputs, which every Beam runner can run."""

    def __init__(self, scratch: Scratch, flags: Sequence[str]) -> None:
        self.scratch, self._flags = scratch, list(flags)

    def run(self, name: str, tasks: Sequence[Any], *steps: Step) -> list[Any]:
        """Returns the values that the last step yields, in the order of their distinct keys.

        A step yields (key, value). The first gets each task with its number, and each later one
        gets a key with all of its values.
        """
        if not tasks:
            return []
        try:
            pipeline = beam.Pipeline(options=PipelineOptions(self._flags))
        except (ValueError, ImportError) as error:
            raise UserError(f"Beam refuses --beam_option: {str(error)[:300]}") from None
        keyed = pipeline | name >> beam.Create(list(enumerate(tasks)))
        for number, step in enumerate(steps):
            if number:
                keyed |= f"Group for {step.__name__}" >> beam.GroupByKey()
            keyed |= step.__name__ >> beam.FlatMap(_take_step, step).with_output_types(
                tuple[int, Any]
            )
        _ = keyed | beam.Map(_save, self.scratch, name)
        result = pipeline.run()
        try:
            result.wait_until_finish()
        finally:
            if client := getattr(result, "client", None):
                client.close()  # DaskRunner leaves its connection open.
        return list(map(self.scratch.load, self.scratch.names(f"{name}-*.result")))


def _take_step(element: tuple[int, Any], step: Step) -> Iterable[tuple[int, Any]]:
    return step(*element)


def _save(element: tuple[int, Any], scratch: Scratch, name: str) -> None:
    scratch.save(f"{name}-{element[0]:08}.result", element[1])
