"""The defaults of each training objective."""

from dataclasses import dataclass

from cobra_model.data.histories import Histories
from cobra_model.settings import ModelSettings, Objective


@dataclass(frozen=True)
class ObjectiveDefaults:
    """The constants that depend on the training objective.

    Attributes:
        temperature: Divides cosine similarities in the contrastive losses.
        batch_size: Training examples per step.
        epochs: The most passes over the training examples.
        pack_sequences: Whether several history windows share a decoder row in training.
        query_at_last_event: Whether a query's time is that of its history's last event.
        masks_future_items: Whether an item with no event before a query is neither a target nor
            a negative of it. It could not have been recommended then.
        max_history_length: The most recent events that the history encoder reads.
        factor_count: The size of the item factors.
        factor_weight: `FusionParameters.factor_weight` before tuning.
        vector_weight: `FusionParameters.vector_weight` before tuning.
    """

    temperature: float
    batch_size: int
    epochs: float
    pack_sequences: bool
    query_at_last_event: bool
    masks_future_items: bool
    max_history_length: int
    factor_count: int
    factor_weight: float
    vector_weight: float

    def prepare_histories(self, histories: Histories, window: int) -> Histories:
        """Give histories the same length limit and query time in training and in inference.

        Args:
            histories: Non-empty histories.
            window: The number of items that the decoder reads, which are always kept.

        Returns:
            The truncated histories.
        """
        truncated = histories.truncate(max(self.max_history_length, window))
        if self.query_at_last_event:
            return truncated.with_query_times(truncated.times[truncated.stops - 1])
        return truncated


OBJECTIVE_DEFAULTS: dict[Objective, ObjectiveDefaults] = {
    # Every event is an example, so the cost of training is quadratic in `max_history_length`.
    # The next item is close to a few specific items, which takes many factors to represent.
    "next_item": ObjectiveDefaults(
        temperature=0.06,
        batch_size=1024,
        epochs=8,
        pack_sequences=True,
        query_at_last_event=True,
        masks_future_items=False,
        max_history_length=200,
        factor_count=256,
        factor_weight=5,
        vector_weight=1,
    ),
    # A day's items are less predictable than the next item, and there are fewer examples.
    # Without the higher temperature and the lower vector weight, the model is overconfident.
    "next_day": ObjectiveDefaults(
        temperature=0.15,
        batch_size=64,
        epochs=3,
        pack_sequences=False,
        query_at_last_event=False,
        masks_future_items=True,
        max_history_length=2000,
        factor_count=64,
        factor_weight=2.5,
        vector_weight=0.5,
    ),
}


def get_temperature(settings: ModelSettings, objective: Objective) -> float:
    """Return the temperature of the contrastive losses.

    Args:
        settings: The model's settings.
        objective: The training objective.

    Returns:
        `training.temperature` if it is set, otherwise the objective's default.
    """
    return settings.training.temperature or OBJECTIVE_DEFAULTS[objective].temperature
