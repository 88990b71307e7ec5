import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from tests import markets
from tests.samples import PRODUCTS, RANDOM, brief_fit, probabilities, with_none


def test_known_respondents_get_their_own_slopes_in_the_tables_order(table):
    data = with_none(table).assign(shown=lambda t: (t.choice == 1) | (t.index % 7 > 0))
    data.loc[data.option == 4, "shown"] = True
    options = {"none": {"option": 4}, "available": "shown", "covariates": "commuter"}
    idata = brief_fit(RANDOM, data, **options)
    design = pc.Design(RANDOM, data.assign(row=data.index), task="task", **options)
    slopes = idata.posterior["beta"].values[:, :, design.respondent_index]
    expected = np.zeros((2, 20, len(data)))
    expected[..., design.array("row")] = probabilities(design.X, slopes, design.available)
    new = data[data.id > 6].drop(columns=["choice", "commuter"]).sample(frac=1, random_state=0)
    result = pc.predict(idata, new)
    np.testing.assert_allclose(result, expected[..., new.index], atol=1e-12)
    assert list(result["row"]) == list(new.index)
    with pytest.raises(ValueError, match="'Shown' but not 'shown'"):
        pc.predict(idata, new.rename(columns={"shown": "Shown"}))


def test_new_respondents_come_from_the_population(bikes_fit):
    idata = bikes_fit.isel(draw=slice(100), missing_dims="ignore")
    new = PRODUCTS.loc[PRODUCTS.index.repeat(2)].assign(task=1, id=[1, 999] * 3, commuter="yes")
    expected = pc.shares(idata, PRODUCTS, by="commuter").sel(commuter="yes").mean(("chain", "draw"))
    mixed = pc.predict(idata, new)
    assert mixed["known"].values.tolist() == [True, False] * 3
    assert abs(mixed[..., ::2].mean(("chain", "draw")).values - expected).max() > 0.03
    without_ids = pc.predict(idata, new[::2].drop(columns="id"), new=True)
    for result in (mixed[..., 1::2], pc.predict(idata, new, new=True)[..., ::2], without_ids):
        np.testing.assert_allclose(result.mean(("chain", "draw")), expected, atol=0.005)
    with pytest.raises(ValueError, match="need the column 'id'"):
        pc.predict(idata, new.drop(columns="id"), new=True)
    with pytest.raises(ValueError, match=r"need the column 'id'.*new=True"):
        pc.predict(idata, new[::2].rename(columns={"id": "ID"}))
    with pytest.raises(ValueError, match="no respondent 999"):
        pc.predict(idata, new, new=False)
    with pytest.raises(ValueError, match="no column 'commuter' in the new data"):
        pc.predict(idata, new.drop(columns="commuter"))


def test_a_pooled_fit_without_respondents(table):
    data = table.assign(task=table.index // 3, income=table.id)
    fit = pc.mle("choice ~ brand + income:brand", data, task="task", draws=5)
    x = pc.Design("choice ~ brand + income:brand", data, task="task").X
    expected = probabilities(x, fit.posterior["beta_mean"].values[:, :, None])
    np.testing.assert_allclose(pc.predict(fit, data), expected.reshape(1, 5, -1))


@pytest.mark.parametrize("family", ["choice", "binary"])
def test_a_prohibited_cell_with_its_own_effect_is_refused(family):
    data = markets.profiles(brand=list("ABC"), eco=["no", "yes"])
    data = markets.answered(data.assign(eco=data.eco.mask(data.brand == "A", "no")), 0.0)
    options = {"family": family, "prohibited": [{"brand": "A", "eco": "yes"}]}
    fits = [
        markets.pooled_fit("brand * eco", data, levels={"brand": list(order)}, **options)
        for order in ("ABC", "BCA")
    ]
    new = pd.DataFrame({"id": 0, "task": 0, "brand": ["B", "A"], "eco": ["yes", "no"]})
    np.testing.assert_allclose(*(pc.predict(fit, new)[0, 0] for fit in fits), atol=1e-6)
    with pytest.raises(ValueError, match="task that has row 1 of the new data"):
        pc.predict(fits[0], new.assign(eco="yes"))
    with pytest.raises(ValueError, match="common_support=False, changing 'eco'"):
        pc.amce(fits[0], "eco", common_support=False)


@pytest.mark.parametrize(
    ("study", "terms", "change"),
    [
        (markets.trips, "mode + cost + wait + seat", {"seat": "first"}),
        (markets.partial_profiles, "a + b + c", {"a": ["p", "not shown", "q"]}),
    ],
)
def test_tasks_like_those_shown_are_predicted_and_others_refused(study, terms, change):
    data = study()
    fit = markets.pooled_fit(terms, data)
    task = data[(data.id == 0) & (data.task == 1)]
    np.testing.assert_allclose(pc.predict(fit, task).sum("row"), 1)
    with pytest.raises(ValueError, match="cannot compare the options"):
        pc.predict(fit, task.assign(**change))
