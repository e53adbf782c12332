"""Reruns the paper's tables from the flagfiles in experiments/tables."""
