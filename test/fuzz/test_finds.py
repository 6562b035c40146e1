"""What the fuzzers have found is refused, with its cause."""

from pathlib import Path

import pytest

from commands import cli

INPUTS = Path(__file__).parent / "Inputs"
CAUSES = {
    "misaligned-size-ops.twm": "the index is damaged: it is malformed",
    "misaligned-weights.twm": "the index is damaged: it is malformed",
}


@pytest.mark.parametrize("name", sorted(path.name for path in INPUTS.iterdir()))
def test_is_refused(name):
    assert CAUSES[name] in cli("run", INPUTS / name, status=1)
