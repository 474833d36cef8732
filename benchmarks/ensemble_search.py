"""The time of the search for an ensemble: python benchmarks/ensemble_search.py"""

import numpy as np
from common import timed

from hilum.stats.subsets import best_subset, score_subsets

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    probabilities, answers = rng.dirichlet([1, 1], (14, 118)), np.eye(2)[rng.integers(2, size=118)]
    seconds = timed(lambda: best_subset(*score_subsets(probabilities, answers, multi_label=False)))[0]
    print(f"16,383 ensembles of 14 models on 118 images: {seconds:.3f} s")
