"""Runs a pipeline, and brings its small results back to the launching process."""

import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

# Beam's own default, DirectRunner, would first try to download the Prism runner.
_EMBEDDED_RUNNER = "--runner=FnApiRunner"


def run_pipeline(
    build: Callable[[beam.Pipeline], dict[str, beam.PCollection]],
    scratch: Path,
    beam_options: Sequence[str] = (),
) -> dict[str, list[Any]]:
    """Runs what `build` adds to a pipeline, and returns the elements of the outputs it names."""
    with beam.Pipeline(options=PipelineOptions([_EMBEDDED_RUNNER, *beam_options])) as pipeline:
        outputs = build(pipeline)
        for name, output in outputs.items():
            _ = (
                pipeline
                | f"Name {name}" >> beam.Create([scratch / name])
                | f"Save {name}" >> beam.Map(_save, beam.pvalue.AsList(output))
            )
    return {name: pickle.loads((scratch / name).read_bytes()) for name in outputs}


def _save(path: Path, elements: list[Any]) -> None:
    path.write_bytes(pickle.dumps(list(elements)))
