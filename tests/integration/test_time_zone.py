import pandas as pd

from support.project import U0_ITEMS, Project, get_item_ids, post_recommend
from support.synthetic_data import format_day

TIME_ZONE = "America/Los_Angeles"


def test_a_pipeline_in_another_time_zone_uses_local_days(tmp_path, spark, request):
    """The events are at 22:00 local time, the next day in UTC. Day 9 has a clock change."""
    request.addfinalizer(lambda: spark.conf.set("spark.sql.session.timeZone", "UTC"))
    project = Project.create(tmp_path, day_count=11)
    times = [pd.Timestamp(f"{format_day(day)} 22:00", tz=TIME_ZONE) for day in range(11)]
    utc_times = [time.tz_convert("UTC").isoformat() for time in times]
    for day_index, time in enumerate(utc_times):
        log = project.get_log(day_index)
        pd.read_csv(log, dtype=str)[:300].assign(time=time).to_csv(log, index=False)
    project.config.write_text(f"{project.config.read_text()}time_zone: {TIME_ZONE}\n")

    summary = project.run_json("run")
    assert (summary["date"], summary["published"]["day"]) == (format_day(10), format_day(10))
    assert (summary["counts"]["events"], summary["counts"]["test_users"]) == (3000, 300)
    assert summary["metrics"]["recall_at_10"] > 0.9
    assert project.run_json("status")["days"] == [format_day(day) for day in range(11)]

    published = project.read_recommendations().query("user_id == 'u0'")
    pairs = zip(U0_ITEMS[:11], utc_times, strict=True)
    events = [{"item_id": item_id, "time": time} for item_id, time in pairs]
    with project.start_server() as client:
        response = post_recommend(client, history=events, k=50)
    assert get_item_ids(response) == published.item_id.tolist()
