import pytest

from tests.benchmarks import weights as benchmark


@pytest.fixture(scope="session")
def skewed():
    """A sample that has too few of the people who like the green product."""
    return benchmark.simulate("groups", seed=0)


@pytest.fixture(scope="session")
def unaware_fit(skewed):
    """A hierarchy that knows nothing of the sample's groups or weights."""
    return benchmark.fit(skewed, seed=0)


@pytest.fixture(scope="session")
def aware_fit(skewed):
    return benchmark.fit(skewed, seed=0, weights="w", covariates="high")
