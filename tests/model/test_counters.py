"""How error counters are stored and merged."""

from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.support.fakes import ROOT
from topology.model.counters import COUNTERS, GROUPS, error_counts, highest
from topology.model.devices import GpuState

READINGS = st.dictionaries(st.sampled_from(list(COUNTERS)), st.sampled_from([None, 0, 0, 0, 1, 2**64 - 1]))


@given(READINGS)
def test_a_stored_counter_is_as_it_was_read_and_unknown_is_not_zero(readings):
    stored = GpuState(errors=error_counts(readings)).model_dump_json()
    known = {name: count for name, count in readings.items() if count is not None}
    assert GpuState.model_validate_json(stored).errors == (known or None)


@given(READINGS, READINGS, READINGS)
def test_readings_merge_alike_in_any_order_and_grouping(a, b, c):
    accounts = [error_counts(readings) for readings in (a, b, c)]
    assert {highest([highest([x, y]), z]) for x, y, z in permutations(accounts)} == {highest(accounts)}


def test_zeros_take_a_word_for_each_group():
    readings = dict.fromkeys(GROUPS["port"] + GROUPS["aer"], 0) | {"link_downed": 2, "roce_slow_restart": 0}
    assert error_counts(readings).text == "aer port link_downed=2 roce_slow_restart=0"


def test_a_later_releases_counters_are_kept():
    state = GpuState(errors="replays optics dust=3")
    assert (state.errors, state.model_dump()["errors"]) == ({"pcie_replays": 0, "dust": 3}, "replays optics dust=3")


@pytest.mark.parametrize("value", ["", "ecc=-1", "ecc=", "ecc\n", "a=" + "9" * 5000, 3, {"ecc": 1}])
def test_damaged_counters_are_refused(value):
    with pytest.raises(ValidationError, match="expected counters such as"):
        GpuState(errors=value)


def test_the_manual_names_every_counter_and_group():
    page = (ROOT / "docs/format.md").read_text()
    assert [name for name in (*COUNTERS, *GROUPS) if f"`{name}`" not in page] == []
