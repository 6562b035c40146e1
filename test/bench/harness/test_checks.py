"""Nothing is timed unless the engines agree."""

import numpy as np
import pytest

from bench import BenchError
from bench.harness.checks import check_agreement


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ([1.0, 2.01], "a and b differ by 0.01 in output 0"),
        ([1.0, np.nan], "a and b differ by nan in output 0"),
        ([[1.0, 2.0]], r"\(2,\).*but b gives.*\(1, 2\)"),
    ],
)
def test_outputs_that_disagree_are_refused(other, message):
    with pytest.raises(BenchError, match=message):
        check_agreement({"a": [np.array([1.0, 2.0])], "b": [np.array(other)]})
