import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp

import pymc_conjoint as pc
from tests.samples import BRIEF

PEOPLE, TASKS, OPTIONS, SLOPES = 300, 12, 3, 6


def eight_segments(seed):
    """Return a study, its X (person, task, option, slope), and which options were chosen."""
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=(PEOPLE, TASKS, OPTIONS, SLOPES))
    slopes = 1.5 * rng.normal(size=(8, SLOPES))[rng.integers(8, size=PEOPLE)]
    utility = np.einsum("ptos,ps->pto", x, slopes) + rng.gumbel(size=x.shape[:3])
    is_chosen = utility == utility.max(axis=-1, keepdims=True)
    person, task, _ = np.indices(is_chosen.shape).reshape(3, -1)
    data = pd.DataFrame(x.reshape(-1, SLOPES)).add_prefix("x")
    return data.assign(id=person, task=task, choice=is_chosen.ravel()), x, is_chosen


def log_likelihoods_of_five_classes(study, chains):
    """Return each chain's mean log-likelihood, with everyone's class summed out."""
    data, x, is_chosen = eight_segments(study)
    formula = f"choice ~ ({' + '.join(data.columns[:SLOPES])} | id)"
    options = BRIEF | {"chains": chains, "draws": 40, "tune": 40}
    posterior = pc.fit(formula, data, task="task", classes=5, **options).posterior
    found = []
    for means, weights in zip(
        posterior["beta_segment_mean"], posterior["beta_weight"], strict=True
    ):
        utility = np.einsum("ptos,dks->dkpto", x, means, optimize=True)
        by_class = (log_softmax(utility, axis=-1) * is_chosen).sum(axis=(-1, -2))
        found.append(logsumexp(by_class, axis=1, b=weights.values[..., None]).sum(axis=-1).mean())
    return np.array(found)


def test_every_chain_finds_the_same_mode_of_too_few_classes():
    assert np.ptp(log_likelihoods_of_five_classes(study=0, chains=6)) < 5
