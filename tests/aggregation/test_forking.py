import multiprocessing

import pytest

from blindspot_pp import aggregate

LABELS = [["a", "a", "b"], ["b", "b", "b"]]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_forked_after_a_fit_fails_at_once_with_the_remedy():
    result = aggregate(LABELS)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for call in aggregate, result.predict:
            with pytest.raises(RuntimeError, match="spawn"):
                pool.apply_async(call, [LABELS]).get(timeout=30)
