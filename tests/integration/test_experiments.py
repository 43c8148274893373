import datetime as dt

import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable

from support.commands import wait_until
from support.project import post_recommend


def test_an_experiment_splits_users_and_reports_what_they_did(two_day_project):
    project = two_day_project
    exposures = str(project.workspace / "tables/exposures")

    def list_exposed_users():
        if not DeltaTable.is_deltatable(exposures):
            return []
        return pa.table(DeltaTable(exposures).scan())["user_id"].to_pylist()

    project.run_cli("experiment", "--start", "older", "--challenger", 1, "--share", 0.5)
    with project.start_server() as client:
        responses = {f"u{user}": post_recommend(client, user_id=f"u{user}") for user in range(40)}
        wait_until(lambda: "u39" in list_exposed_users())
        arms = {(response["arm"], response["model_version"]) for response in responses.values()}
        assert arms == {("control", 2), ("challenger", 1)}

        buyers = [user for user, response in responses.items() if response["arm"] == "challenger"]
        now = dt.datetime.now(dt.UTC)
        events = pd.DataFrame({"user": buyers, "item": "00001", "time": now})
        project.use_own_sources()
        events.to_csv(project.logs / "today.csv", index=False)
        project.run_cli("experiment", "--stop")
        wait_until(lambda: not post_recommend(client, user_id="u0")["arm"])

    for day in project.run_json("check")["refused_days"]:  # it is years after the rest of the log
        project.run_cli("accept", "--date", day, "--why", "a test")
    project.run_cli("check")
    conversion = project.run_json("experiment")["metrics"]["conversion"]
    assert (conversion["control"], conversion["challenger"]) == (0, 1)
