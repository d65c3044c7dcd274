import warnings

import pytest

from blindspot_pp import Bayes, BlindspotWarning, aggregate


@pytest.fixture
def rough():
    """`aggregate` with Gibbs chains too short to settle, for what does not depend on that."""

    def fit(labels, **keywords):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BlindspotWarning)
            return aggregate(
                labels, method=Bayes(20, warmup=20, sampler="gibbs", thin=1), **keywords
            )

    return fit
