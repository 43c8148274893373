"""The sensor that decides when a day's run can start."""

import datetime as dt
from typing import override

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowRescheduleException

from cobra_dags.operators import CobraOperator, raise_for_exit_status
from cobra_jobs.errors import EXIT_NOT_READY

# A waiting backfill run polls once per this interval times the number of runs ahead of it, so
# that a large `max_active_runs` does not fill the workers with polls.
BACKFILL_POLL_INTERVAL = dt.timedelta(seconds=20)
MAX_RUNS_COUNTED = 90


class ReadySensor(BaseSensorOperator, CobraOperator):
    """Waits until `cobra ready` succeeds and, in a backfill, until no earlier day is running.

    A day warm-starts from the previous day's model, so a backfill's days must run one at a time.
    Airflow cannot enforce that: a backfill ignores the DAG's `max_active_runs`, and
    `depends_on_past` rejects reverse backfills and blocks after a failed day.

    Only running runs are awaited. The earliest of them never waits, so there is no deadlock. A
    queued run is not awaited, because in a reverse backfill it needs the waiting run's slot.

    Takes the arguments of `BaseSensorOperator` and of `CobraOperator`.
    """

    @override
    def poke(self, context: Context) -> bool:
        if context["dag_run"].run_type == "backfill":
            self._reschedule_if_earlier_run_is_active(context)
        exit_status, error_message = self.run_command()
        if exit_status == EXIT_NOT_READY:
            return False
        raise_for_exit_status(exit_status, error_message)
        return True

    def _reschedule_if_earlier_run_is_active(self, context: Context) -> None:
        earlier_run = context["ti"].get_previous_dagrun(state="running")
        if earlier_run is None:
            return
        self.log.info("Waiting for the earlier run %s to finish.", earlier_run.run_id)
        delay = BACKFILL_POLL_INTERVAL * max(1, self._count_runs_ahead(context))
        # Returning False would apply the poke interval and the timeout that are set for the logs.
        raise AirflowRescheduleException(dt.datetime.now(dt.UTC) + delay)

    def _count_runs_ahead(self, context: Context) -> int:
        logical_date = context["logical_date"].in_timezone(self.dag.timezone)
        earlier_dates: list[dt.datetime] = [
            logical_date.subtract(days=day_count) for day_count in range(1, MAX_RUNS_COUNTED + 1)
        ]
        return context["ti"].get_dr_count(
            self.dag_id, logical_dates=earlier_dates, states=["running"]
        )
