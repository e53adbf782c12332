"""Timings and quality beside the peers, all measured in one run."""
