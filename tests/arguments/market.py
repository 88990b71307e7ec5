"""Cases for the market simulator, whose functions all take the options of `shares`."""

import pymc_conjoint as pc
from tests.arguments import studies
from tests.arguments.estimands import whom, whom_if_pooled
from tests.arguments.studies import MARKET, OTHER_MARKET
from tests.arguments.walk import cases, keywords

OPTIONS = keywords(pc.shares)
KNOWN = {"ours": 0.2, "rival": 0.3, "budget": 0.1, "none": 0.4}
DEAR = MARKET | {"rival": MARKET["rival"] | {"price": 22}}
RANDOMISED = "randomized_first_choice"


def market_options(call, by=True, known=KNOWN):
    """Try the options of `shares` on a call with a hierarchy; return it with a pooled fit."""
    whom(call, by)
    pooled = whom_if_pooled(call, by)
    call.changes(idata=studies.pooled())
    call.changes(none=False, exponent=2, calibrate=known, utility=studies.reads_price)
    pooled.changes(availability={"rival": 0.5}).refuses(noise=1.0, product_noise=1.0)
    pooled.given(idata=studies.curved()).refuses(none=True)
    call.changes(rule="first_choice").given(rule="first_choice").refuses(exponent=2)
    pooled.changes(rule=RANDOMISED)
    pooled.given(rule=RANDOMISED).changes(noise=3.0, product_noise=1.0, price="fee", exponent=2)
    return pooled


def needs_extrapolation(call, **beyond):
    """Show that ``extrapolate=`` lets through a call that is otherwise refused."""
    call.given(extrapolate=True, **beyond).refuses(extrapolate=False)


def of_products(walk, **arguments):
    call = walk.given(idata=studies.hierarchy(), products=MARKET, **arguments)
    pooled = market_options(call.changes(products=OTHER_MARKET))
    needs_extrapolation(pooled, products=DEAR)
    return pooled


@cases("shares")
def shares(walk):
    of_products(walk).refuses(price="fee")


@cases("sensitivity", forwards=OPTIONS)
def sensitivity(walk):
    of_products(walk, product="ours").changes(product="rival", attributes="eco")


@cases("demand_curve", forwards=OPTIONS)
def demand_curve(walk):
    call = of_products(walk, product="ours")
    call.changes(product="rival", prices=[12, 14], price="fee")


@cases("elasticities", forwards=OPTIONS)
def elasticities(walk):
    of_products(walk).changes(price="fee", relative_step=0.2, extrapolate=True)


@cases("source_of_volume", forwards=OPTIONS)
def source_of_volume(walk):
    of_products(walk, product="ours").changes(product="rival", relative=False)


@cases("optimize", forwards=OPTIONS)
def optimize(walk):
    rivals = {name: MARKET[name] for name in ("rival", "budget")}
    call = walk.given(idata=studies.hierarchy(), rivals=rivals, fixed={"fee": 2, "price": 15})
    call.refuses(by="group")
    pooled = market_options(call, by=False, known={"rival": 0.3, "budget": 0.2, "none": 0.5})
    pooled.changes(rivals=MARKET, objective="revenue", size=2, fixed={"eco": "no"}, top=1)
    pooled.changes(prohibited=[{"brand": "B"}]).refuses(costs=3, market_size=10, price="fee")
    pooled.reaches(lambda run: run().attrs["search"], exhaustive=1)
    pooled.given(objective="profit", costs=1).changes(costs=2, market_size=10, price="fee")
    needs_extrapolation(pooled, fixed={"price": 22})


def surplus_options(call):
    """Try the options of `shares` on a surplus, which is defined for a plain logit only."""
    whom(call)
    call.changes(idata=studies.pooled(), quantiles=0.8)
    call.given(respondents="typical").refuses(quantiles=0.8)
    pooled = whom_if_pooled(call).refuses(quantiles=0.8, utility=studies.reads_price)
    pooled.changes(none=False, exponent=2, calibrate=KNOWN, utility=studies.doubled, price="fee")
    pooled.changes(availability={"rival": 0}).refuses(availability={"rival": 0.5})
    pooled.refuses(rule="first_choice", noise=1.0, product_noise=1.0)
    return pooled


@cases("consumer_surplus", forwards=OPTIONS)
def consumer_surplus(walk):
    call = walk.given(idata=studies.hierarchy(), before=MARKET, after=OTHER_MARKET)
    pooled = surplus_options(call).changes(before=OTHER_MARKET, after=MARKET)
    needs_extrapolation(pooled, after=DEAR)


@cases("wtp", forwards={*OPTIONS, "reference"})
def wtp(walk):
    ratio = walk.given(idata=studies.hierarchy(), attributes="brand").changes(quantiles=0.8)
    whom(ratio)
    pooled = whom_if_pooled(ratio).refuses(quantiles=0.8, product="ours", base_price=12)
    pooled.changes(price="fee", attributes="eco", reference={"brand": "B"})
    pooled.refuses(utility=studies.reads_price, step={"fee": 1}, reference={"eco": "yes"})
    pooled.refuses(rule="first_choice", exponent=2, none=False, calibrate=KNOWN, extrapolate=True)
    pooled.given(attributes="fee").changes(step={"fee": 0.5})
    pooled.given(idata=studies.curved()).changes(base_price=12)
    polynomial = pooled.given(idata=studies.polynomial(), attributes="fee")
    needs_extrapolation(polynomial, step={"fee": 9})

    in_market = ratio.given(products=MARKET, product="ours")
    competition = market_options(in_market.given(extrapolate=True))
    competition.changes(products=OTHER_MARKET, product="budget", method="surplus", price="fee")
    competition.refuses(quantiles=0.8, base_price=12, reference={"brand": "B"})
    competition.given(attributes="fee").changes(step={"fee": 0.5})
    surplus_options(in_market.given(method="surplus"))
