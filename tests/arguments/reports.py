"""Cases for tables, plots and the simulator's page."""

import matplotlib.pyplot as plt

import pymc_conjoint as pc
from tests.arguments import studies
from tests.arguments.studies import KEYS, MARKET
from tests.arguments.walk import cases


def shares():
    return pc.shares(studies.longer_hierarchy(), MARKET, by="group")


def with_files(walk):
    """Make a writer's result the names and contents of the files that it leaves."""
    write = walk.function

    def files_after(**arguments):
        returned = write(**arguments)
        files = {path.name: path.read_bytes() for path in walk.folder.iterdir()}
        for name in files:
            (walk.folder / name).unlink()
        return files or returned

    walk.function = files_after


@cases("summary")
def summary(walk):
    call = walk.given(x=shares()).changes(x=2 * shares(), ci_prob=0.5, ci_kind="hdi", round_to=2)
    call.refuses(var_names="beta_mean")
    call.given(x=studies.hierarchy()).changes(var_names="beta_sd")
    estimates = call.given(x=studies.pooled()).changes(ci_prob=0.5, round_to=2)
    estimates.refuses(var_names="beta_mean", ci_kind="hdi")
    scores = call.given(x=pc.loo(studies.longer_pooled())).changes(round_to=2)
    scores.refuses(var_names="beta_mean", ci_prob=0.5, ci_kind="hdi")


@cases("plot")
def plot(walk):
    call = walk.given(x=shares()).changes(x=2 * shares(), kind="forest", panels=True)
    call.changes(labels={"ours": "Ours"}, threshold=0.2, ci_prob=0.5, ci_kind="hdi")
    call.changes(point_estimate="median", ax=plt.subplots()[1])
    call.refuses(var_names="beta_mean", labels={"theirs": "Theirs"})
    call.given(x=studies.hierarchy(), var_names="beta_sd").changes(var_names="beta_mean")
    table = call.given(x=pc.marginal_means_ols("choice ~ price", studies.table(), **KEYS))
    table.changes(ci_prob=0.5).refuses(ci_kind="hdi", point_estimate="median", panels=True)
    curve = call.given(x=pc.demand_curve(studies.pooled(), MARKET, "ours"))
    curve.refuses(panels=True, threshold=0.2)


@cases("plot_heterogeneity")
def plot_heterogeneity(walk):
    call = walk.given(idata=studies.hierarchy(), coefs="price")
    call.changes(idata=studies.mixture(), coefs="fee")


@cases("export_table")
def export_table(walk):
    with_files(walk)
    call = walk.given(x=shares(), format="markdown").changes(x=2 * shares(), format="latex")
    call.changes(path=walk.folder / "shares.md")
    for chosen in (call, call.given(format="csv")):
        chosen.changes(labels={"ours": "Ours"}, round_to=2).refuses(labels={"theirs": "Theirs"})


@cases("export_utilities")
def export_utilities(walk):
    with_files(walk)
    call = walk.given(idata=studies.hierarchy(), path=walk.folder / "a.csv")
    call.changes(idata=studies.mixture(), path=walk.folder / "b.csv", scale="zero_centered_diffs")
    call.refuses(utility=studies.reads_price)


@cases("simulator")
def simulator(walk):
    with_files(walk)
    call = walk.given(idata=studies.hierarchy(), path=walk.folder / "a.html")
    call.changes(idata=studies.pooled(), path=walk.folder / "b.html", products=MARKET)
    call.changes(by=[], weights="w", title="Bicycles", ci_prob=0.5)
    call.refuses(by="region", weights="raked", respondents="sample", utility=studies.doubled)
    call.given(idata=studies.pooled()).refuses(by="group", weights="w")
