"""Trolley from a cold cache, and hierarchical MaxDiff beside pymc-marketing.

    python -m tests.benchmarks.families

Needs the studies in ../shared/data, and pymc-marketing. Run nothing else meanwhile.
"""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

import pymc_conjoint as pc
from tests import studies
from tests.benchmarks.peers import TWO_CHAINS, measure, ours


def trolley():
    study = studies.trolley()
    for cache in ("cold", "warm"):
        start = time.perf_counter()
        attrs = pc.fit(**study, **TWO_CHAINS).posterior.attrs
        seconds = time.perf_counter() - start
        print(f"trolley with mo(edu), {cache}: {seconds:.1f} s, converged {attrs['converged']}")


def marketing():
    """Its default model, whose slopes are independent, on nutpie with compilation cached."""
    from pymc_marketing.customer_choice.maxdiff import MaxDiffMixedLogit

    data = (
        studies.issues_maxdiff()["data"]
        .eval("is_best = 1 * (value == 1)")
        .eval("is_worst = 1 * (value == -1)")
    )
    model = MaxDiffMixedLogit(data, sorted(data.issue.unique()), "id", "block", "issue")
    options = {"nuts_sampler": "nutpie", "random_seed": 1, "target_accept": 0.8, **TWO_CHAINS}
    options["idata_kwargs"] = {"log_likelihood": False}
    options["var_names"] = ["beta_item", "sigma_item"]
    model.fit(draws=5, tune=5, **options)
    start = time.perf_counter()
    posterior = model.fit(draws=1000, tune=400, **options).posterior
    seconds = time.perf_counter() - start
    # The last item is the reference.
    draws = [posterior[name].values[..., :-1] for name in options["var_names"]]
    return measure(np.concatenate(draws, axis=-1), seconds)


def main():
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(trolley).result()
        del os.environ["NUMBA_CACHE_DIR"]
    pc.fit(**studies.issues_maxdiff(), **TWO_CHAINS)  # Fills the compilation cache.
    table = pd.DataFrame([ours("issues_maxdiff"), marketing()], ["pymc_conjoint", "pymc-marketing"])
    print(table.assign(lead=table["ESS/s"].iloc[0] / table["ESS/s"]).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
