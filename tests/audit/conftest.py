import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture
def houses():
    """A regression whose model misses by 1 everywhere."""
    rng, rows = np.random.default_rng(0), 3000
    table = pd.DataFrame(
        {
            "age": rng.uniform(0, 100, rows),
            "area": rng.normal(120, 30, rows),
            "heating": rng.choice(["gas", "oil", "wood", "solar"], rows),
            "town": rng.choice(["Aix", "Bern", "Cork"], rows),
        }
    )
    table["guess"] = 0.5 * table["area"] - 0.1 * table["age"]
    table["price"] = table["guess"] + rng.normal(size=rows)
    return table


@pytest.fixture
def patients():
    """A classification with one row in six sick, whose model states the true probabilities."""
    rng, rows = np.random.default_rng(0), 3000
    table = pd.DataFrame({"fever": rng.normal(size=rows), "weight": rng.normal(size=rows)})
    table["risk"] = expit(12 * (table["fever"] - 1))
    table["state"] = np.where(rng.random(rows) < table["risk"], "sick", "healthy")
    return table
