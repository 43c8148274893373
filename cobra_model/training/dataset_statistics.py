"""Statistics of the training sequences, and the default settings that follow from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pyarrow.dataset import Dataset

from cobra_model.data.histories import Histories, iterate_tables
from cobra_model.data.item_ids import ItemIdMap
from cobra_model.data.ragged import IntArray
from cobra_model.objectives import OBJECTIVE_DEFAULTS
from cobra_model.settings import Objective
from cobra_model.training.examples import EXAMPLE_BUILDERS

MIN_STEPS = 600
MAX_STEPS = 50_000
MIN_WINDOW = 4
MAX_WINDOW = 32
WINDOW_QUANTILE = 0.95


@dataclass
class DatasetStatistics:
    """Counts over one epoch.

    Attributes:
        objective: The objective that the examples are built for.
        item_counts: [N] the events of each item.
        length_histogram: The users by their number of events, clipped to `MAX_WINDOW`.
        example_count: The training examples.
        target_count: Their target events.
    """

    objective: Objective
    item_counts: IntArray
    length_histogram: IntArray
    example_count: int = 0
    target_count: int = 0

    @classmethod
    def from_sequences(cls, sequences: Dataset, id_map: ItemIdMap, objective: Objective) -> Self:
        """Count in one pass.

        Args:
            sequences: A sequence table.
            id_map: The catalogue's ids.
            objective: The training objective.

        Returns:
            The statistics.
        """
        statistics = cls(
            objective=objective,
            item_counts=np.zeros(len(id_map), np.int64),
            length_histogram=np.zeros(MAX_WINDOW + 1, np.int64),
        )
        for table in iterate_tables(sequences):
            statistics._add_users(Histories.from_table(table, id_map))
        return statistics

    def _add_users(self, users: Histories) -> None:
        examples = EXAMPLE_BUILDERS[self.objective](users, 1, np.random.default_rng(0))
        np.add.at(self.item_counts, users.items, 1)
        np.add.at(self.length_histogram, users.lengths.clip(max=MAX_WINDOW), 1)
        self.example_count += len(examples)
        self.target_count += int((examples.target_stops - examples.histories.stops).sum())

    def choose_step_count(self, epochs: float | None) -> int:
        """Convert epochs to steps, within `MIN_STEPS` and `MAX_STEPS`.

        Args:
            epochs: The setting `training.epochs`. Default: the objective's.

        Returns:
            The number of steps.
        """
        defaults = OBJECTIVE_DEFAULTS[self.objective]
        step_count = (epochs or defaults.epochs) * self.example_count / defaults.batch_size
        return int(np.clip(step_count, MIN_STEPS, MAX_STEPS))

    @property
    def default_window(self) -> int:
        """A window that holds most histories whole. Large baskets, being unordered, shorten it."""
        cumulative_users = self.length_histogram.cumsum()
        length_quantile = np.searchsorted(cumulative_users, WINDOW_QUANTILE * cumulative_users[-1])
        limit_by_basket_size = MAX_WINDOW * self.example_count / max(self.target_count, 1)
        return int(max(MIN_WINDOW, min(int(length_quantile), limit_by_basket_size)))
