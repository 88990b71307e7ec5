"""Trolley problems (Cushman, Young and Hauser 2006): ordinal ratings and a monotonic effect."""

from pathlib import Path

import pandas as pd

import pymc_conjoint as pc

output = Path("output")
output.mkdir(exist_ok=True)

education = ["Elementary School", "Middle School", "Some High School", "High School Graduate"]
education += ["Some College", "Bachelor's Degree", "Master's Degree", "Graduate Degree"]
idata = pc.fit(
    "response ~ action + intention + contact + mo(edu)",
    pc.load_dataset("trolley"),
    family="ordinal",
    levels={"edu": education},
    # A story with contact is never coded as an action too.
    prohibited={"action": 1, "contact": 1},
    random_seed=1,
)
print(pc.summary(idata, round_to=2).to_string(), end="\n\n")

effects = pc.amce(idata)
print("Change in the expected rating, from 1 to 7")
print(pc.summary(effects, round_to=2).to_string())
pc.plot(effects).savefig(output / "trolley_amce.png", dpi=150)

stories = pd.DataFrame(
    {"action": 0, "intention": [0, 1], "contact": [0, 1], "edu": "Some College"},
    index=["Neither", "Intention and contact"],
)
distribution = pc.predict(idata, stories, category=True)
pc.plot(distribution).savefig(output / "trolley_distribution.png", dpi=150)
