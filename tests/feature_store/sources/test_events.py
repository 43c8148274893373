import datetime as dt

from feature_store.ids import hash_id
from feature_store.sources.events import erase_users, reapply_settings

NOON = "2024-03-01 12:00:00"


def test_every_row_gets_a_status(ingest, tmp_path):
    status_by_line = {
        f"1,a,{NOON},0.85,536": "kept",
        f'2,a,{NOON},10,"two\nlines"': "kept",
        f"3,a,{NOON},0,536": "filtered",
        f"4,a,{NOON},1,C536": "filtered",
        f"5,POST,{NOON},1,536": "filtered",
        f",a,{NOON},1,536": "anonymous",
        f"NULL,a,{NOON},1,536": "anonymous",
        f"6,,{NOON},1,536": "rejected",
        "7,a,03/04/2011,1,536": "rejected",
        f"8,a,{NOON},free,536": "rejected",
        f"9,a,{NOON},1,536,one too many": "rejected",
    }
    lines = ["user,item,time,Unit Price,Invoice", *status_by_line]
    (tmp_path / "log.csv").write_text("\n".join(lines))

    rows = ingest(
        tmp_path,
        excluded_items=["POST"],
        where="`Unit Price` > 0 AND Invoice NOT LIKE 'C%'",
        revenue="unit_price * 2",
    ).collect()

    assert [row.status for row in rows] == list(status_by_line.values())
    assert [row.revenue for row in rows[:2]] == [1.7, 20]
    assert "time_format" in rows[8].reason
    assert "03/04/2011" in rows[8].source_row


def test_erasure_blanks_a_users_rows_and_the_rejected_rows_that_mention_them(ingest, tmp_path):
    erased_lines = [
        f"15117.0,a,{NOON},",
        f",a,{NOON},15117.0,one too many",
        "7,a,yesterday,gift from Carol van Dyke",
    ]
    other_lines = [f"151170,a,{NOON},", "8,a,yesterday,Carol"]
    lines = ["user,item,time,comment", *erased_lines, *other_lines]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    raw_events = ingest(tmp_path)

    rows = erase_users(raw_events, [hash_id("15117"), hash_id("Carol van Dyke")]).collect()

    blanked_rows = [row for row in rows if row.status == "filtered"]
    assert len(blanked_rows) == len(erased_lines)
    values = {(row.user_id, row.item_id, row.source_row, row.row_hash) for row in blanked_rows}
    assert values == {(None, None, None, 0)}
    assert [row for row in rows if row.status != "filtered"] == raw_events.tail(len(other_lines))


def test_reapplied_settings_equal_a_new_read(ingest, tmp_path, set_spark_conf):
    time = "2024-03-01T20:00:00Z"
    lines = [f"1,a,{time}", f"2,POST,{time}", f",POST,{time}", "3,POST,never", f"4,POST,{time},x"]
    (tmp_path / "log.csv").write_text("\n".join(["user,item,time", *lines]))
    raw_events = ingest(tmp_path)

    set_spark_conf("spark.sql.session.timeZone", "Asia/Tokyo")
    rows = reapply_settings(raw_events, ["POST"]).collect()

    assert rows == ingest(tmp_path, excluded_items=["POST"]).collect()
    assert rows[0].day == dt.date(2024, 3, 2)
    assert [row.status for row in rows] == ["kept", "filtered", "filtered", "filtered", "rejected"]
