import numpy as np
import pymc as pm
from scipy import integrate, stats

from pymc_conjoint.model.folded import FoldedStudentT

UNFOLDED = stats.t(3, 1, 0.8)


def test_the_density_and_the_draws_are_those_of_an_absolute_value():
    folded = FoldedStudentT.dist(3, 1, 0.8)
    grid = np.linspace(0, 4, 401)
    expected = UNFOLDED.cdf(grid) - UNFOLDED.cdf(-grid)
    density = np.exp(pm.logp(folded, grid).eval())
    found = integrate.cumulative_simpson(density, x=grid, initial=0)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert pm.logp(folded, -0.1).eval() == -np.inf

    draws = pm.draw(FoldedStudentT.dist(3, 1, 0.8, shape=5000), random_seed=1)
    assert stats.kstest(draws, lambda x: UNFOLDED.cdf(x) - UNFOLDED.cdf(-x)).pvalue > 1e-3
