"""Chocolate bars (Displayr): a forced choice, then "would you really buy it?".

python examples/dual_response.py path/to/chocolate.csv

chocolate_design.csv must be in the same folder.
"""

import sys
from pathlib import Path

import pandas as pd

import pymc_conjoint as pc

output = Path("output")
output.mkdir(exist_ok=True)

people = pd.read_csv(sys.argv[1]).rename_axis("person").reset_index()
stems = ["task", "choice", "dual.response.none"]
answers = pd.wide_to_long(people, stems, "person", "turn")[stems].reset_index()
design = pd.read_csv(Path(sys.argv[1]).with_name("chocolate_design.csv"))
data = answers.merge(design, left_on="task", right_on="Task")
data["chosen"] = data["choice"] == data["Alternative"]

idata = pc.fit(
    "chosen ~ (Brand + Price + `Cocoa strength` + Sugar | person)",
    data,
    task="task",
    family="dual_response",
    none={"dual.response.none": "No"},
    levels={
        "Brand": dict(enumerate(["Hershey", "Dove", "Godiva", "Lindt"], 1)),
        "Price": dict(enumerate(["$0.99", "$1.49", "$1.99", "$2.49"], 1)),
        "Cocoa strength": dict(enumerate(["70%", "Dark", "Milk", "White"], 1)),
        "Sugar": dict(enumerate(["Standard", "Reduced", "Sugar free"], 1)),
    },
    random_seed=1,
)
products = pd.DataFrame(
    [("Hershey", "$0.99", "Milk", "Standard"), ("Godiva", "$2.49", "Dark", "Sugar free")],
    index=["Everyday", "Premium"],
    columns=["Brand", "Price", "Cocoa strength", "Sugar"],
)
shares = pc.shares(idata, products)
print(pc.summary(shares, round_to=3).to_string())
pc.plot(shares).savefig(output / "dual_response_shares.png", dpi=150)
