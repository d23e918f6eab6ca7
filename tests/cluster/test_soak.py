import pytest

from tests.cluster.soak.saboteur import DECK, KINDS
from tests.cluster.soak.trial import run_trial

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1500)]


def test_each_kind_of_fault_costs_nothing(tmp_path):
    found = run_trial(faults=len(DECK), seed=11, output=tmp_path)
    assert (found.harm, found.faults.keys()) == ({}, {*KINDS})
    assert min(found.rows, found.stamps, found.ticks) > 0
