import numpy as np

import riskcert as rc
from riskcert.paper.certificates.linear import as_local
from riskcert.steps.shuffle import shuffler_for_local


def first_deal(y):
    problem = rc.LinearProblem(np.ones((len(y), 1)), y, [0.0], "log", norm_bound=1)
    return tuple(shuffler_for_local(as_local(problem), 0).permutation(len(y)))


def test_sorted_samples_are_not_all_dealt_the_same_ranks():
    samples = [np.arange(40) < ones for ones in range(15, 25)]
    assert len(set(map(first_deal, samples))) == len(samples)
    assert first_deal(samples[0]) == first_deal(samples[0][::-1])
