import pytest

from topology.hardware.fits import checked_constants, constant
from topology.model.errors import TopologyError


def test_a_constant_is_read_from_the_data():
    assert constant("links_through_a_cpu") == 2.6
    assert constant("measured_far_below") == 0.5


@pytest.mark.parametrize(
    "entry",
    [
        {"value": 1, "meaning": "A share."},
        {"value": 1, "meaning": "A share.", "source": "A sweep.", "estimate": "A guess."},
        {"value": 1, "meaning": "A share.", "source": " "},
        {"value": "1", "meaning": "A share.", "source": "A sweep."},
        {"value": float("nan"), "meaning": "A share.", "estimate": "A guess."},
        {"meaning": "A share.", "estimate": "A guess."},
    ],
)
def test_a_constant_needs_a_number_and_one_origin(entry):
    with pytest.raises(TopologyError, match="share_of_it"):
        checked_constants({"share_of_it": entry})
