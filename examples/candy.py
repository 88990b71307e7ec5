"""Ten people each pick one of eight candies (Kuhfeld 2010): the smallest conjoint study."""

from pathlib import Path

import pymc_conjoint as pc

output = Path("output")
output.mkdir(exist_ok=True)

candy = pc.load_dataset("candy")
formula = "choice ~ dark + soft + nuts"
# The candy whose attributes are all zero is a real one, not a no-purchase option.
layout = {"task": "subj", "alternative": "alt", "none": False}

classical = pc.mle(formula, candy, **layout)
print("Maximum likelihood")
print(pc.summary(classical, ci_prob=0.95, round_to=3).to_string(), end="\n\n")

idata = pc.fit(formula, candy, **layout, random_seed=1)
shares = pc.shares(idata, candy.head(8).set_index("alt"))
print("Shares")
print(pc.summary(shares, round_to=3).to_string(), end="\n\n")
pc.plot(shares).savefig(output / "candy_shares.png", dpi=150)

means = pc.marginal_means(idata)
print("Marginal means")
print(pc.summary(means, round_to=3).to_string())
labels = {"dark": "Chocolate", "dark[0]": "Milk", "dark[1]": "Dark"}
labels |= {"soft": "Centre", "soft[0]": "Chewy", "soft[1]": "Soft"}
labels |= {"nuts": "Nuts", "nuts[0]": "Without", "nuts[1]": "With"}
figure = pc.plot(means, kind="density", labels=labels, threshold=1 / 8)
figure.savefig(output / "candy_means.png", dpi=150)
