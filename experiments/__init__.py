"""Benchmarks, ablations and the paper's experiments. Not installed with the package."""

from amzn_match.runtime import configure_tensorflow

configure_tensorflow()
