"""A simulated study of electric bicycles, from its table to market shares and AMCEs."""

from pathlib import Path

import pandas as pd

import pymc_conjoint as pc

data = pc.simulate_study(random_seed=1)
print(data.head(6), end="\n\n")

idata = pc.fit(
    "choice ~ (brand + battery + folding + price | id)",
    data,
    task="task",
    covariates="commuter",
    random_seed=1,
)
checks = idata.posterior.attrs
print(
    f"{'Converged' if checks['converged'] else 'Not converged'}: R-hat at most "
    f"{checks['max_rhat']:.3f}, effective sample size at least {checks['min_ess']:.0f}.\n"
)
print(pc.summary(idata, round_to=4).to_string(), end="\n\n")

products = pd.DataFrame(
    {
        "product": ["Budget", "City folder", "Tourer"],
        "brand": ["Cedar", "Aster", "Birch"],
        "battery": ["40 km", "70 km", "100 km"],
        "folding": ["no", "yes", "no"],
        "price": [1200, 1800, 2400],
    }
)
print("Market shares")
print(pc.summary(pc.shares(idata, products, by="commuter"), round_to=3).to_string(), end="\n\n")

effects = pc.amce(idata, by="commuter")
print("Average marginal component effects")
print(pc.summary(effects, round_to=3).to_string(), end="\n\n")

path = Path("output") / "quickstart_amce.png"
path.parent.mkdir(exist_ok=True)
pc.plot(effects).savefig(path, dpi=150)
print(f"Saved the plot to {path}")
