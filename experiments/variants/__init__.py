"""Models, losses and batches that only the experiments use."""
