"""Daily user counts per item, from which popularity and trend features are derived."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from pyarrow.dataset import Dataset
from scipy import sparse

from cobra_model.data.daily_counts import HALF_LIVES_IN_HOURS, DailyCounter
from cobra_model.data.histories import SECONDS_PER_DAY, SECONDS_PER_HOUR, Histories, iterate_tables
from cobra_model.data.item_factors import build_binary_matrix
from cobra_model.data.item_ids import ItemIdMap
from cobra_model.data.ragged import BoolArray, FloatArray, IntArray, encode_pairs
from cobra_model.errors import ModelError

MAX_PERIOD_COUNT = 128
# The sample stops growing at either limit.
MAX_SAMPLED_USERS = 200_000
MAX_SAMPLED_EVENTS = 4_000_000
# A log of over `MAX_PERIOD_COUNT` days has the half-lives of one this long, in proportion.
REFERENCE_DAY_COUNT = 60
POPULARITY_HALF_LIFE_IN_DAYS = 7
TREND_HALF_LIVES_IN_PERIODS = (1, 4, 16, 64)
# The counts of each half-life in periods and in hours, and the item's age.
TREND_FEATURE_COUNT = len(TREND_HALF_LIVES_IN_PERIODS) + len(HALF_LIVES_IN_HOURS) + 1
TREND_PRIOR_COUNT = 0.25
MIN_DECAY = 1e-4  # Smaller factors become 0, since denormal numbers slow the matrix product.
NEVER = 2**62  # The first time of an item that has no events.


def get_period_indices(period_starts: IntArray, times: IntArray | FloatArray) -> IntArray:
    """Find the trend period that contains each time.

    Args:
        period_starts: [P] ascending times in seconds.
        times: Times in seconds.

    Returns:
        Period indices; 0 for a time before the first period.
    """
    return np.maximum(np.searchsorted(period_starts, times, side="right") - 1, 0)


@dataclass(frozen=True)
class ItemStatistics:
    """Event counts of the catalogue's items, and a sample of the events.

    Attributes:
        daily_counts: [N, days] the number of distinct users of an item on a day.
        late_counts: The same counts, decayed to the end of each day with each of
            `HALF_LIVES_IN_HOURS`.
        days: The days that have events, counted from 1970, in ascending order.
        first_times: [N] the time of each item's first event, or `NEVER`.
        sample: The histories of the first users, who are in random order. They cover all their
            events, in order.
        sample_user_ids: The id of each of those users.
    """

    daily_counts: sparse.csr_array
    late_counts: list[sparse.csr_array]
    days: IntArray
    first_times: IntArray
    sample: Histories
    sample_user_ids: pa.ChunkedArray

    @classmethod
    def from_sequences(
        cls, sequences: Dataset, id_map: ItemIdMap, start_time: int | None = None
    ) -> Self:
        """Count events in one pass.

        Args:
            sequences: A sequence table.
            id_map: The catalogue's ids.
            start_time: If given, earlier events are ignored.

        Returns:
            The statistics.

        Raises:
            ModelError: If no event has an item of the catalogue.
        """
        counter = DailyCounter()
        first_times = np.full(len(id_map), NEVER)
        samples: list[Histories] = []
        user_id_chunks = []
        for table in iterate_tables(sequences):
            users = Histories.from_table(table, id_map)
            if start_time is not None:
                users = users.select_events(users.times >= start_time)
            counter.add_users(users)
            np.minimum.at(first_times, users.items, users.times)
            user_count = sum(len(sample) for sample in samples)
            event_count = sum(len(sample.items) for sample in samples)
            if user_count < MAX_SAMPLED_USERS and event_count < MAX_SAMPLED_EVENTS:
                samples.append(users)
                user_id_chunks.extend(table["user_id"].chunks)
        if (first_times == NEVER).all():
            raise ModelError(
                f"No event names one of the catalogue's {len(id_map):,} items. "
                "Check that the events and the catalogue use the same item ids."
            )
        days, (daily_counts, *late_counts) = counter.build_matrices(len(id_map))
        sample = Histories.concatenate(samples)
        user_ids = pa.chunked_array(user_id_chunks)
        return cls(daily_counts, late_counts, days, first_times, sample, user_ids)

    def truncate_at(self, end_time: int) -> Self:
        """Return the statistics as they were at a midnight.

        Args:
            end_time: Events from this time on are dropped. It must be after the first day.

        Returns:
            What `from_sequences` gives for the earlier events.
        """
        day_count = np.searchsorted(self.days, end_time // SECONDS_PER_DAY)
        return type(self)(
            daily_counts=self.daily_counts[:, :day_count],
            late_counts=[counts[:, :day_count] for counts in self.late_counts],
            days=self.days[:day_count],
            first_times=np.where(self.first_times < end_time, self.first_times, NEVER),
            sample=self.sample.select_events(self.sample.times < end_time),
            sample_user_ids=self.sample_user_ids,
        )

    @property
    def item_count(self) -> int:
        """N."""
        return len(self.first_times)

    @property
    def has_events(self) -> BoolArray:
        """[N] mask of the items that have an event."""
        return self.first_times != NEVER

    @cached_property
    def launch_times(self) -> IntArray:
        """[N] `first_times`, except that the items of the first day may be older than the log."""
        is_on_first_day = self.first_times // SECONDS_PER_DAY == self.days[0]
        return np.where(is_on_first_day, -NEVER, self.first_times)

    @property
    def end_time(self) -> int:
        """The first second after the last day."""
        return int(self.days[-1] + 1) * SECONDS_PER_DAY

    @property
    def time_scale(self) -> float:
        """Multiplies half-lives in days, so that most of a long log has weight."""
        day_count = float(self.days[-1] - self.days[0] + 1)
        return day_count / REFERENCE_DAY_COUNT if day_count > MAX_PERIOD_COUNT else 1.0

    @cached_property
    def popularity(self) -> FloatArray:
        """[N] user counts, decayed with `POPULARITY_HALF_LIFE_IN_DAYS`."""
        return self.count_users(POPULARITY_HALF_LIFE_IN_DAYS)

    @cached_property
    def is_first_event(self) -> BoolArray:
        """For each event of `sample`, whether its item was new to the user."""
        event_users, _ = self.sample.enumerate_events()
        _, first_events = np.unique(encode_pairs(event_users, self.sample.items), return_index=True)
        is_first = np.zeros(len(event_users), bool)
        is_first[first_events] = True
        return is_first

    def count_users(self, half_life: float) -> FloatArray:
        """Sum the daily counts, with decay.

        Args:
            half_life: In days, before `time_scale` is applied.

        Returns:
            [N] counts.
        """
        ages = self.days[-1] - self.days
        return self.daily_counts @ 0.5 ** (ages / (half_life * self.time_scale))

    def compute_ages(self, item_indices: IntArray, times: IntArray) -> FloatArray:
        """Measure the time since items' first events.

        Args:
            item_indices: [N] the items.
            times: [P] times in seconds.

        Returns:
            [P, N] ages in hours; 0 before an item's first event.
        """
        seconds = times[:, None] - self.first_times[item_indices]
        return seconds.clip(0).astype(np.float32) / SECONDS_PER_HOUR

    def get_interaction_matrix(self) -> sparse.csr_array:
        """Return the binary [sampled users, N] matrix of who has interacted with which item."""
        event_users, _ = self.sample.enumerate_events()
        return build_binary_matrix(event_users, self.sample.items, self.item_count)

    @cached_property
    def period_starts(self) -> IntArray:
        """[P] the start time of each trend period.

        A period is a day or, in a long log, an equal fraction of the events. The last period
        starts at `end_time`.
        """
        first_days = self.days
        if len(self.days) > MAX_PERIOD_COUNT:
            cumulative_counts = self.daily_counts.sum(axis=0).cumsum()
            quantiles = np.linspace(0, cumulative_counts[-1], MAX_PERIOD_COUNT, endpoint=False)
            first_days = self.days[np.unique(np.searchsorted(cumulative_counts, quantiles))]
        return np.append(first_days * SECONDS_PER_DAY, self.end_time)

    @cached_property
    def _period_counts(self) -> sparse.csr_array:
        day_periods = get_period_indices(self.period_starts, self.days * SECONDS_PER_DAY)
        one_hot_periods = sparse.eye_array(len(self.period_starts), format="csr")[day_periods]
        return (self.daily_counts @ one_hot_periods).astype(np.float32)

    def compute_trend_features(
        self, item_indices: IntArray, period_indices: IntArray
    ) -> torch.Tensor:
        """Compute decayed counts and ages as they were at the start of periods.

        Args:
            item_indices: [N] the items.
            period_indices: [P] the periods. No event of a period or later affects its features.

        Returns:
            [P, TREND_FEATURE_COUNT, N] logarithms.
        """
        ages = period_indices[:, None, None] - 1 - np.arange(len(self.period_starts))
        half_lives = np.array(TREND_HALF_LIVES_IN_PERIODS)[:, None]
        decay = np.where(ages >= 0, 0.5 ** (ages.clip(0) / half_lives), 0)
        decay[decay < MIN_DECAY] = 0
        counts = torch.from_numpy(self._period_counts[item_indices].toarray())
        decayed_counts = torch.from_numpy(decay).float() @ counts.T

        start_times = self.period_starts[period_indices]
        previous_days = np.searchsorted(self.days, start_times // SECONDS_PER_DAY) - 1
        has_previous_day = previous_days[:, None] >= 0
        other_features = [
            late_counts[item_indices][:, previous_days].toarray().T * has_previous_day
            for late_counts in self.late_counts
        ]
        other_features.append(self.compute_ages(item_indices, start_times))
        features = torch.cat([decayed_counts, torch.from_numpy(np.stack(other_features, 1))], 1)
        return features.add_(TREND_PRIOR_COUNT).log_()
