"""Which political issues matter most and least (bwsTools, M. White): MaxDiff.

python examples/maxdiff.py path/to/issues_maxdiff.csv
"""

import sys
from pathlib import Path

import pandas as pd

import pymc_conjoint as pc

output = Path("output")
output.mkdir(exist_ok=True)

data = pd.read_csv(sys.argv[1])
idata = pc.fit(
    "value ~ (issue | id)", data, task="block", family="best_worst", coding="effects", random_seed=1
)
scores = pc.maxdiff_scores(idata)
scores = scores.sortby(scores.mean(("chain", "draw")), ascending=False)
print(pc.summary(scores, round_to=1).to_string())
pc.plot(scores, kind="bar").savefig(output / "maxdiff_scores.png", dpi=150)
