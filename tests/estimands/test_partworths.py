import numpy as np
import openpyxl
import pandas as pd
import pytest

import pymc_conjoint as pc
from tests.samples import RANDOM, brief_fit

DRAWS = ("chain", "draw")
DIFFS = "zero_centered_diffs"


def by_attribute(beta):
    """Return each attribute's part-worths, along the last axis, from dummy-coded slopes."""
    parts = np.split(beta[..., :8], [2, 4, 5], axis=-1)
    return [np.concatenate([0 * part[..., :1], part], axis=-1) for part in parts]


def percentages(beta):
    ranges = np.stack([np.ptp(part, axis=-1) for part in by_attribute(beta)], -1)
    return 100 * ranges / ranges.sum(-1, keepdims=True)


@pytest.fixture
def beta(shop):
    coefs = shop.posterior["coef"].values
    return shop.posterior["beta"].sel(coef=[*coefs[coefs != "none"], "none"]).values


def test_raw_and_zero_centred_part_worths(shop, beta):
    parts = by_attribute(beta)
    raw = np.concatenate([*parts, beta[..., 8:]], -1)
    np.testing.assert_allclose(pc.partworths(shop, individual=True), raw, atol=1e-12)
    mean = pc.partworths(shop, respondents="sample")
    np.testing.assert_allclose(mean, raw.mean(2), atol=1e-12)
    np.testing.assert_allclose(
        pc.summary(mean)["sd_between_people"], raw.std(2).mean((0, 1)), atol=1e-7
    )
    centres = [part.mean(-1, keepdims=True) for part in parts]
    centred = np.concatenate([*map(np.subtract, parts, centres), beta[..., 8:] - sum(centres)], -1)
    diffs = centred * 400 / sum(np.ptp(part, axis=-1, keepdims=True) for part in parts)
    found = pc.partworths(shop, scale=DIFFS, individual=True, method="per_draw")
    np.testing.assert_allclose(found, diffs)


def test_zero_centred_diffs_stretch_each_respondents_posterior_means(shop, beta, tmp_path):
    parts = by_attribute(beta.mean((0, 1)))
    centred = np.concatenate([part - part.mean(-1, keepdims=True) for part in parts], -1)
    diffs = centred * 400 / sum(np.ptp(part, axis=-1, keepdims=True) for part in parts)
    each = pc.partworths(shop, scale=DIFFS, individual=True)
    np.testing.assert_allclose(each.mean(DRAWS)[:, :-1], diffs)
    np.testing.assert_allclose(
        pc.export_utilities(shop, tmp_path / "u.csv", scale=DIFFS).iloc[:, :-1], diffs
    )
    sample = pc.partworths(shop, scale=DIFFS, respondents="sample")[..., :-1]
    np.testing.assert_allclose(sample.mean(DRAWS), diffs.mean(0))
    np.testing.assert_allclose(sample.sd_between_people, diffs.std(0), rtol=0.05)
    population = pc.partworths(shop, scale=DIFFS)[..., :-1]
    np.testing.assert_allclose(population.mean(DRAWS), diffs.mean(0), atol=1.5)
    assert population.std(DRAWS).mean() > sample.std(DRAWS).mean() > 1


def test_a_pooled_fits_diffs_keep_their_uncertainty(pooled):
    diffs = pc.partworths(pooled, scale=DIFFS)
    ranges = diffs.groupby("attribute").max() - diffs.groupby("attribute").min()
    np.testing.assert_allclose(ranges.mean("attribute"), 100)
    assert (diffs.std(DRAWS) > 1).all()
    with pytest.raises(ValueError, match="method='per_draw'"):
        pc.importance(pooled, method="posterior_means")


def test_maxdiff_scores_at_the_posterior_means(shop, beta):
    worths = by_attribute(beta.mean((0, 1)))[0]
    odds = np.exp(worths - worths.mean(-1, keepdims=True))
    scores = odds / (odds + 2)
    expected = (100 * scores / scores.sum(-1, keepdims=True)).mean(0)
    found = pc.maxdiff_scores(shop, "brand", method="posterior_means")
    np.testing.assert_allclose(found.mean(DRAWS), expected, atol=0.4)


def test_the_populations_spread_is_its_sd(bikes_fit):
    spread = pc.partworths(bikes_fit, statistic="sd_between_people", by="commuter")
    ratio = spread.sel(level="brand[Birch]") / bikes_fit.posterior["beta_sd"][..., 0]
    assert abs(ratio - 1).max() < 0.02


def test_both_kinds_of_importance(shop, beta, pooled):
    np.testing.assert_allclose(pc.importance(shop, individual=True), percentages(beta))
    np.testing.assert_allclose(pc.importance(shop, respondents="sample"), percentages(beta).mean(2))
    sawtooth, own = pc.importance(shop, method="posterior_means"), percentages(beta.mean((0, 1)))
    np.testing.assert_allclose(sawtooth.mean(DRAWS), own.mean(0), atol=0.3)
    np.testing.assert_allclose(sawtooth.std(DRAWS), own.std(0) / 80**0.5, rtol=0.2)
    slopes, found = abs(pooled.posterior["beta_mean"].values), pc.importance(pooled)
    np.testing.assert_allclose(
        found[..., 3] / found[..., 2], 1200 * slopes[..., 5] / slopes[..., 4]
    )


def test_individual_results_refuse_what_they_would_ignore(shop):
    with pytest.raises(ValueError, match="no by= or respondents="):
        pc.importance(shop, individual=True, respondents=pd.DataFrame({"commuter": ["yes"]}))
    with pytest.raises(ValueError, match="no weights="):
        pc.partworths(shop, individual=True, weights=False)
    with pytest.raises(ValueError, match="how to stretch"):
        pc.partworths(shop, method="per_draw")
    with pytest.raises(ValueError, match="no spread between people"):
        pc.partworths(shop, individual=True, statistic="sd_between_people")


def test_a_number_with_many_values_has_its_whole_span(table):
    table["price"] += np.random.default_rng(0).normal(0, 50, len(table))
    idata = brief_fit(RANDOM, table)
    worths = pc.partworths(idata, individual=True)[..., -1]
    np.testing.assert_allclose(worths, idata.posterior["beta"][..., -1] * np.ptp(table.price))


@pytest.mark.parametrize("label", ["=1+1", "{=1+1}", "@x", "http://a.b", "</script>"])
def test_exported_labels_stay_text(table, tmp_path, label):
    data = table.assign(id=label + table.id.astype(str).where(table.id > 1, "")).rename(
        columns={"brand": "=b"}
    )
    idata = brief_fit("choice ~ (`=b` + price | id)", data)
    written = pc.export_utilities(idata, tmp_path / "u.xlsx")
    np.testing.assert_allclose(written["=b[Birch]"], idata.posterior["beta"][..., 0].mean(DRAWS))
    sheet = openpyxl.load_workbook(tmp_path / "u.xlsx").active
    assert [(cell.value, cell.data_type) for cell in (sheet["A2"], sheet["B1"])] == [
        (label, "s"),
        ("=b[Aster]", "s"),
    ]
    assert sheet["A2"].hyperlink is None
    assert sheet["C2"].value == pytest.approx(written.iloc[0, 1])
    pc.export_utilities(idata, tmp_path / "u.csv", scale="zero_centered_diffs")
    again = pd.read_csv(tmp_path / "u.csv")
    assert again.columns[1] == "'=b[Aster]"
    assert again.id[0] == "'" * (label[0] in "=@") + label
