from concurrent.futures import ThreadPoolExecutor

from upath import UPath

from feature_store.storage.journal import Journal


def test_concurrent_writers_lose_no_update_and_the_first_entry_for_a_key_wins(tmp_path):
    journal = Journal(UPath(tmp_path / "journal"))

    def append_count(attempt):
        key = f"it's {attempt // 2}"
        return journal.append_once(key, lambda: {"count": len(journal.read_entries())})

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(append_count, range(16)))

    assert [entry["count"] for entry in journal.read_entries()] == list(range(8))
    assert results[::2] == results[1::2]


def test_deleted_key_can_be_written_again(tmp_path):
    journal = Journal(UPath(tmp_path / "journal"))
    journal.append_once("it's", lambda: {"value": 1})
    journal.append_once("other", lambda: {"value": 2})

    journal.delete_entries(["it's", "unknown"])
    journal.append_once("it's", lambda: {"value": 3})

    assert [entry["value"] for entry in journal.read_entries()] == [2, 3]
