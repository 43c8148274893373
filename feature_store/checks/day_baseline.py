"""What is usual for a day, according to the valid days in the weeks before it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from feature_store.summaries import DaySummary

BASELINE_WEEKS = 4
MIN_BASELINE_WEEKS = 2
DAYS_PER_WEEK = 7

type DayStatistic = Callable[[DaySummary], float]


@dataclass(frozen=True)
class Baseline:
    """The days that one day is compared with.

    Attributes:
        days_by_weekday: The valid days of the last `BASELINE_WEEKS`. The first list has the
            day's own weekday, and the other lists follow it in the week.
        observed_week_count: How many of those weeks have that weekday at all, valid or not.
    """

    days_by_weekday: Sequence[Sequence[DaySummary]]
    observed_week_count: int

    @property
    def same_weekdays(self) -> Sequence[DaySummary]:
        """The valid days that fall on the same weekday."""
        return self.days_by_weekday[0]

    @property
    def recent_days(self) -> list[DaySummary]:
        """The valid days of every weekday."""
        return [day for days in self.days_by_weekday for day in days]

    @property
    def is_established(self) -> bool:
        """Whether the log is old enough for a comparison to refuse the day."""
        return self.observed_week_count >= MIN_BASELINE_WEEKS

    @property
    def is_usable(self) -> bool:
        """Whether there are days to compare with. One is enough for a warning, but no more."""
        required_count = MIN_BASELINE_WEEKS if self.is_established else 1
        return len(self.same_weekdays) >= required_count

    def get_usual(self, statistic: DayStatistic) -> float:
        """Get the usual value of a statistic for the day's weekday.

        Args:
            statistic: Computes the value for one day.

        Returns:
            The median over `same_weekdays`.
        """
        return median(statistic(day) for day in self.same_weekdays)

    def get_lowest_usual(self, statistic: DayStatistic) -> float:
        """Get the usual value of a statistic for the weekday on which it is lowest.

        Args:
            statistic: Computes the value for one day.

        Returns:
            The smallest of the weekdays' medians.
        """
        return min(median(statistic(day) for day in days) for days in self.days_by_weekday if days)


def build_baseline(
    day_number: int, all_days: Mapping[int, DaySummary], valid_days: Mapping[int, DaySummary]
) -> Baseline:
    """Collect the days that a day is compared with.

    Args:
        day_number: The day, counted from 1970.
        all_days: Every day of the log, by number.
        valid_days: Those that passed their checks or were accepted.

    Returns:
        The baseline, which holds only earlier days.
    """
    first_number = day_number - BASELINE_WEEKS * DAYS_PER_WEEK
    numbers_by_weekday = [
        range(first_number + offset, day_number, DAYS_PER_WEEK) for offset in range(DAYS_PER_WEEK)
    ]
    days_by_weekday = [
        [valid_days[number] for number in numbers if number in valid_days]
        for numbers in numbers_by_weekday
    ]
    observed_numbers = [number for number in numbers_by_weekday[0] if number in all_days]
    return Baseline(days_by_weekday, len(observed_numbers))
