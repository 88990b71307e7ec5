"""Minivans (Chapman and Feit 2019), from a pooled model to a hierarchical one."""

from pathlib import Path

import pymc_conjoint as pc

output = Path("output")
output.mkdir(exist_ok=True)

minivans = pc.load_dataset("minivans")
attributes = "C(seat) + cargo + eng + C(price)"
layout = {"task": "ques", "respondent": "resp.id", "levels": {"eng": ["gas", "hyb", "elec"]}}

pooled = pc.mle(f"choice ~ {attributes}", minivans, **layout)
print(f"Pooled, with errors {pooled['mle'].attrs['errors']}")
print(pc.summary(pooled, ci_prob=0.95, round_to=3).to_string(), end="\n\n")

with_carpool = pc.mle(f"choice ~ ({attributes}) * carpool", minivans, **layout)
print("Do carpoolers differ?")
print(pc.likelihood_ratio_test(pooled, with_carpool).to_string(), end="\n\n")

idata = pc.fit(
    f"choice ~ ({attributes} | resp.id)", minivans, covariates="carpool", **layout, random_seed=1
)
print("Hierarchical")
print(pc.summary(idata, round_to=2).to_string(), end="\n\n")

products = {
    "Ours": {"seat": 7, "cargo": "2ft", "eng": "hyb", "price": 30},
    "Small rival": {"seat": 6, "cargo": "2ft", "eng": "gas", "price": 30},
    "Large rival": {"seat": 8, "cargo": "2ft", "eng": "gas", "price": 30},
}
shares = pc.shares(idata, products, by="carpool")
print("Shares")
print(pc.summary(shares, round_to=3).to_string(), end="\n\n")
pc.plot(shares).savefig(output / "minivans_shares.png", dpi=150)

fans = pc.preference_share(idata, "seat", by="carpool")
print("Who prefers more seats to six?")
print(pc.summary(fans, round_to=2).to_string())

effects = {"Pooled": with_carpool, "Hierarchical": idata}
figure = pc.plot({name: pc.amce(fit, by="carpool") for name, fit in effects.items()})
figure.savefig(output / "minivans_amce.png", dpi=150)
