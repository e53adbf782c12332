"""How much each term matters, by what shoppers chose."""

import dataclasses

import numpy as np

from amzn_match.artifacts.arrays import Arrays


@dataclasses.dataclass(frozen=True)
class Importance(Arrays):
    needed: np.ndarray
    """The log-odds that a chosen title has the term if the query does: low for `cheap`."""
    unasked: np.ndarray
    """The log-probability that the query lacks it if the title has it: low for `dog`."""
