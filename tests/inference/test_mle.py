import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import pymc_conjoint as pc
from tests.samples import POOLED, PRODUCTS, PRODUCTS_X, probabilities

KEYS = {"task": "task", "respondent": "id"}


@pytest.fixture(scope="module")
def data():
    data = (
        pc.simulate_study(60, 6, random_seed=1).eval("price = price / 1000").eval("w = id % 5 + 1")
    )
    return data[(data.choice == 1) | (data.index % 4 > 0)]


def test_classical_results_match_statsmodels(data):
    design = pc.Design(POOLED, data, **KEYS)
    task = np.nonzero(design.available)[0]
    model = ConditionalLogit(data.choice.to_numpy(), design.X[design.available], groups=task)
    reference = model.fit(method="newton")
    result = pc.mle(POOLED, data, cluster=False, **KEYS)["mle"]
    assert result.attrs["errors"] == "classical"
    for name, expected in {"estimate": "params", "std_error": "bse", "p_value": "pvalues"}.items():
        np.testing.assert_allclose(result[name], getattr(reference, expected), rtol=1e-4)
    assert result["aic"] == pytest.approx(12 - 2 * reference.llf)
    statistic = 2 * (reference.llf - model.loglike(np.zeros(6)))
    assert result["lr_statistic"] == pytest.approx(statistic)
    assert np.log(result["lr_p_value"]) == pytest.approx(stats.chi2.logsf(statistic, 6))


@pytest.mark.parametrize(
    ("cluster", "errors"), [(True, "clustered by respondent"), (False, "sandwich")]
)
def test_weighted_sandwich_matches_numerical_derivatives(data, cluster, errors):
    design = pc.Design(POOLED, data, **KEYS)
    result = pc.mle(POOLED, data, weights="w", cluster=cluster, **KEYS)["mle"]
    unit = design.respondent_index if cluster else np.arange(360)

    def by_unit(slopes):
        chosen = probabilities(design.X, slopes, design.available)[np.arange(360), design.observed]
        return np.bincount(unit, design.array("w").max(axis=1) * np.log(chosen))

    estimate = result["estimate"].values
    scores = approx_fprime(estimate, by_unit, centered=True)
    bread = np.linalg.inv(approx_hess(estimate, lambda slopes: by_unit(slopes).sum()))
    np.testing.assert_allclose(scores.sum(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(result["covariance"], bread @ scores.T @ scores @ bread, atol=1e-6)
    assert result.attrs["errors"] == errors


@pytest.mark.parametrize(("link", "model"), [("logit", sm.Logit), ("probit", sm.Probit)])
def test_the_binary_family_matches_statsmodels(data, link, model):
    options = {"family": "binary", "link": link, "respondent": "id"}
    x = pc.Design(POOLED, data, **options).X[:, 0]
    clustering = {"groups": data.id, "use_correction": False}
    reference = model(data.choice, x).fit(disp=False, cov_type="cluster", cov_kwds=clustering)
    result = pc.mle(POOLED, data, **options)["mle"]
    np.testing.assert_allclose(result["estimate"], reference.params, rtol=1e-6)
    np.testing.assert_allclose(result["std_error"], reference.bse, rtol=1e-6)
    assert result["lr_statistic"] == pytest.approx(reference.llr)


def test_estimands_and_tables_work_on_the_result(data, tmp_path):
    fit = pc.mle(POOLED, data, **KEYS)
    fit.to_netcdf(tmp_path / "fit.nc")
    draws, table = fit.posterior["beta_mean"], pc.summary(fit, ci_prob=0.95)
    np.testing.assert_allclose(draws.mean(("chain", "draw")), table.estimate)
    np.testing.assert_allclose(draws.std(("chain", "draw")), table.std_error, rtol=0.05)
    np.testing.assert_allclose(table.upper, table.estimate + 1.959964 * table.std_error)
    shares = pc.shares(fit, PRODUCTS.eval("price = price / 1000"))
    np.testing.assert_allclose(
        shares, probabilities(PRODUCTS_X / [1, 1, 1, 1, 1, 1000], draws.values)
    )


def test_the_corrected_ratio_test_is_not_fooled_by_repeated_answers(data):
    def compare(table, **kwargs):
        fits = [pc.mle(f, table, **KEYS, **kwargs) for f in (POOLED, POOLED + " + C(option)")]
        return pc.likelihood_ratio_test(*fits)

    once, classical = compare(data), compare(data, cluster=False)
    copies = data.loc[data.index.repeat(5)]
    five_times = compare(copies.assign(task=copies.task * 5 + np.arange(len(copies)) % 5))
    assert classical.p_value == pytest.approx(stats.chi2.sf(classical.statistic, 2))
    assert five_times.statistic == pytest.approx(5 * once.statistic)
    assert five_times.p_value == pytest.approx(once.p_value)
    with pytest.raises(ValueError, match="different tasks"):
        pc.likelihood_ratio_test(
            pc.mle("choice ~ price", data[data.id > 1], **KEYS), pc.mle(POOLED, data, **KEYS)
        )


@pytest.mark.parametrize("family", ["choice", "binary"])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda t: t.brand.mask((t.brand == "Cedar") & (t.choice == 1), "Birch"), "'brand[Cedar]'"),
        (lambda t: t.brand.mask((t.choice == 1) & (t.id < 3), "Dahlia"), "'brand[Dahlia]'"),
    ],
)
def test_separation_is_reported_by_term(data, family, change, named):
    with pytest.raises(ValueError, match="Separation") as error:
        pc.mle(POOLED, data.assign(brand=change), family=family, **KEYS)
    assert f"[{named}]" in str(error.value)


def test_complete_separation_and_its_near_miss(data):
    perfect = data.assign(price=data.choice + 0.1 * data.price)
    with pytest.raises(ValueError, match=r"Separation in .*'price'"):
        pc.mle("choice ~ price", perfect, **KEYS)
    perfect.loc[perfect.choice.idxmax(), "price"] = -0.5
    assert 3 < pc.mle("choice ~ price", perfect, **KEYS)["mle"]["estimate"] < 15


def test_misuse_is_refused(data):
    with pytest.raises(TypeError, match="respondent='id'"):
        pc.mle(POOLED, data, task="task", cluster="id")
    logit, probit = (
        pc.mle(f, data, family="binary", link=link)
        for f, link in [("choice ~ price", "logit"), (POOLED, "probit")]
    )
    with pytest.raises(ValueError, match="not nested"):
        pc.likelihood_ratio_test(logit, probit)
    other = pc.mle(POOLED, data.assign(price=data.price**2), family="binary")
    with pytest.raises(ValueError, match="different tasks"):
        pc.likelihood_ratio_test(logit, other)


def test_random_slopes_point_to_fit(data):
    with pytest.raises(ValueError, match=r"pc\.fit"):
        pc.mle("choice ~ (price | id)", data, task="task")
