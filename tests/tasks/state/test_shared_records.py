import pytest

from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.tasks.state.journal import Journal, MemoryStore
from airflow_maxcompute.tasks.state.ledger import Ledger
from airflow_maxcompute.tasks.state.roster import Roster
from airflow_maxcompute.tasks.state.shared_records import shared_record


def store_with(version, store=None):
    store = MemoryStore() if store is None else store
    with Journal(store, "key", Roster) as roster:
        roster.version = version
    return store


def test_a_record_is_decoded_once_while_it_stays_the_same():
    assert shared_record(store_with("a"), "key", Roster) is shared_record(store_with("a"), "key", Roster)


def test_a_change_a_deletion_and_another_store_all_show():
    store, other = store_with("a"), store_with("other")
    seen = [shared_record(each, "key", Roster).version for each in (store, other, store)]
    seen.append(shared_record(store_with("b", store), "key", Roster).version)
    store.clear()
    assert [*seen, shared_record(store, "key", Roster).version] == ["a", "other", "a", "b", None]


def test_a_damaged_record_is_refused_each_time_though_a_good_one_was_read():
    store = store_with("a")
    shared_record(store, "key", Roster)
    for damaged, kind in [(store, Ledger), *[(MemoryStore(key={"format": 2, "members": 1}), Roster)] * 2]:
        with pytest.raises(InterfaceError, match="is damaged"):
            shared_record(damaged, "key", kind)
