"""Presidential candidates (Hainmueller, Hopkins and Yamamoto 2014), with subgroups.

python examples/candidates.py path/to/candidate.csv
"""

import sys
from pathlib import Path

import pandas as pd

import pymc_conjoint as pc

output = Path("output")
output.mkdir(exist_ok=True)

data = pd.read_csv(sys.argv[1], keep_default_na=False, na_values=[""])
# The file has no traits of the respondents, so they are split by how generously they rate.
generosity = data.groupby("resID")["rating"].transform("mean")
data["rater"] = (generosity > generosity.median()).map({True: "Generous", False: "Harsh"})

labels = {
    "atmilitary": "Military service",
    "atreligion": "Religion",
    "ated": "Education",
    "atprof": "Profession",
    "atinc": "Income",
    "atrace": "Race",
    "atage": "Age",
    "atmale": "Gender",
}
formula = f"selected ~ {' + '.join(labels)}"
levels = {
    "atinc": ["32K", "54K", "65K", "92K", "210K", "5.1M"],
    "atage": [36, 45, 52, 60, 68, 75],
}
layout = {"task": 2, "respondent": "resID", "levels": levels}

print("Design checks")
print(pc.check_design(formula, data, **layout).tests.round(3).to_string(), end="\n\n")

reference = {"atreligion": "None", "ated": "No BA", "atrace": "White", "atmale": "Male"}
effects = pc.amce_ols(formula, data, reference=reference, **layout)
print(pc.export_table(effects, format="markdown"))
pc.export_table(effects, output / "candidates_amce.tex")

idata = pc.fit(f"{formula} + (1 | resID)", data, family="binary", **layout, random_seed=1)
overlay = {"Least squares": effects, "Bayesian logit": pc.amce(idata, reference=reference)}
pc.plot(overlay, labels=labels).savefig(output / "candidates_amce.png", dpi=150)

means = pc.marginal_means(idata, "atreligion")
gap = pc.contrast(means, level=("atreligion[Mormon]", "atreligion[Catholic]"))
print(pc.summary(gap, ci_prob=0.95, round_to=3).to_string(), end="\n\n")
figure = pc.plot(means, kind="density", labels=labels, threshold=0.5)
figure.savefig(output / "candidates_religion.png", dpi=150)

print("Do generous and harsh raters differ?")
print(pc.subgroup_test(formula, data, by="rater", **layout).to_string())
by_rater = pc.fit(formula, data, covariates="rater", **layout, random_seed=1)
overlay = {
    "Least squares": pc.marginal_means_ols(formula, data, by="rater", **layout),
    "Conditional logit": pc.marginal_means(by_rater, by="rater"),
}
pc.plot(overlay, labels=labels).savefig(output / "candidates_subgroups.png", dpi=150)
differences = pc.marginal_means_ols(formula, data, by="rater", versus="Harsh", **layout)
figure = pc.plot(differences, labels=labels, threshold=(-0.05, 0.05))
figure.savefig(output / "candidates_differences.png", dpi=150)
