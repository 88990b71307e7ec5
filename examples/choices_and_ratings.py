"""Choices and ratings of the same candidates, sharing part-worths up to a scale.

python examples/choices_and_ratings.py path/to/candidate.csv
"""

import sys
from pathlib import Path

import pandas as pd
import pymc as pm

import pymc_conjoint as pc

output = Path("output")
output.mkdir(exist_ok=True)

data = pd.read_csv(sys.argv[1], keep_default_na=False, na_values=[""])
terms = "atmilitary + atreligion + ated + atprof + atinc + atrace + C(atage) + atmale"
choices = pc.Design(f"selected ~ {terms}", data, task=2, respondent="resID")
# Each rating stands alone, so a missing one costs neither its rival's rating nor the choice.
ratings = pc.Design(
    f"rating ~ {terms}",
    data,
    respondent="resID",
    family="normal",
    missing="drop_tasks",
    prefix="rating",
)
print(f"{len(choices.observed)} choices and {len(ratings.observed)} ratings")

with pm.Model(coords=ratings.coords | choices.coords):
    beta = pc.hierarchy("beta", choices)
    pc.likelihood("selected", choices, beta)

    # Ratings have an intercept, first, and some people rate everyone more generously.
    intercept, scale = pm.Normal("intercept", 0.5, 0.5, shape=1), pm.HalfNormal("scale", 0.5)
    spread = pm.HalfNormal("generosity_sd", 0.2)
    generosity = pm.ZeroSumNormal("generosity", shape=len(ratings.respondents))
    utility = ratings.utility(pm.math.concatenate([intercept, scale * beta]))
    utility += spread * generosity[ratings.respondent_index]
    pc.Rating(
        "rating", utility, pc.ancillary(ratings), observed=ratings.observed, dims="rating_task"
    )
    idata = pc.sample(2000, tune=500, random_seed=1)

print(
    pc.summary(idata, var_names=["scale", "generosity_sd", "rating_sigma"], round_to=3).to_string()
)
alone = pc.fit(f"selected ~ {terms}", data, task=2, respondent="resID", random_seed=1)
figure = pc.plot({"Choices alone": pc.amce(alone), "With ratings": pc.amce(idata)})
figure.savefig(output / "choices_and_ratings.png", dpi=150)
