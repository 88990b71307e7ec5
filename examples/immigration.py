"""Immigrants (Hainmueller, Hopkins and Yamamoto 2014): a design with prohibited profiles.

python examples/immigration.py path/to/immigration.csv
"""

import sys
from pathlib import Path

import pandas as pd

import pymc_conjoint as pc

output = Path("output")
output.mkdir(exist_ok=True)

data = pd.read_csv(sys.argv[1], keep_default_na=False, na_values=[""])
labels = {
    "Education": "Education",
    "Gender": "Gender",
    "CountryOfOrigin": "Country of origin",
    "ReasonForApplication": "Reason for application",
    "Job": "Job",
    "JobExperience": "Job experience",
    "JobPlans": "Job plans",
    "PriorEntry": "Prior entry",
    "LanguageSkills": "Language skills",
}
formula = f"ChosenImmigrant ~ {' + '.join(labels)}"
schooling = ["No Formal", "4th Grade", "8th Grade", "High School"]
levels = {
    "Education": [*schooling, "Two-Year College", "College Degree", "Graduate Degree"],
    "JobExperience": ["None", "1-2 Years", "3-5 Years", "5+ Years"],
}
layout = {"task": "contest_no", "respondent": "CaseID", "alternative": "profile", "levels": levels}

checks = pc.check_design(formula, data, **layout)
print("Never shown:", *checks.prohibited, sep="\n", end="\n\n")
print(checks.tests.round(3).to_string(), end="\n\n")
layout["prohibited"] = checks.prohibited

reference = {"Job": "Janitor", "CountryOfOrigin": "India", "LanguageSkills": "Fluent English"}
effects = pc.amce_ols(formula, data, reference=reference, **layout)
print(pc.export_table(effects, format="markdown"))

idata = pc.fit(formula, data, **layout, random_seed=1)
overlay = {"Least squares": effects, "Conditional logit": pc.amce(idata, reference=reference)}
pc.plot(overlay, labels=labels).savefig(output / "immigration_amce.png", dpi=150)

# Only graduates can be doctors, which flatters the marginal mean of that job.
jobs = {
    "All profiles": pc.marginal_means(idata, "Job"),
    "Common support": pc.marginal_means(idata, "Job", common_support=True),
}
pc.plot(jobs).savefig(output / "immigration_jobs.png", dpi=150)

target = {"Gender": {"Female": 0.5, "Male": 0.5}, "CountryOfOrigin": {"Mexico": 2, "India": 1}}
print("Language, among applicants from Mexico and India")
language = pc.amce(idata, "LanguageSkills", reference=reference, profiles=target)
print(pc.summary(language, round_to=3).to_string())
