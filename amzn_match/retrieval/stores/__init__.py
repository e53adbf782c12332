"""The memory-mapped arrays of an index, each with the loops that read it."""
