"""One training step, on one device or across several."""
