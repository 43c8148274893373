"""Trains RecTools' SASRec with early stopping, and prints each setting's best NDCG@10 and time.

python sasrec.py TRAINING.parquet VALIDATION.parquet
"""

import json
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

COMMON_SETTINGS = {"session_max_len": 20, "loss": "sampled_softmax", "n_factors": 64, "n_heads": 2}
CANDIDATE_SETTINGS = [
    {"n_negatives": 128, "lr": 0.003, "dropout_rate": 0.3},
    {"n_negatives": 32, "lr": 0.003, "dropout_rate": 0.5},
]
EPOCHS_PER_EVALUATION = 3
MAX_EVALUATIONS_WITHOUT_IMPROVEMENT = 2
K = 10


class EpochTimer(Callback):
    """Sums the CPU time of training epochs, so that the peer's set-up and validation are free.

    The state is on the class, because RecTools copies its trainer and the trainer's callbacks.
    """

    total_seconds = 0.0
    epoch_start_time = 0.0

    def on_train_epoch_start(self, *_: object) -> None:
        """Start the clock."""
        EpochTimer.epoch_start_time = time.process_time()

    def on_train_epoch_end(self, *_: object) -> None:
        """Add the epoch's time to the total."""
        EpochTimer.total_seconds += time.process_time() - EpochTimer.epoch_start_time


def train_with_early_stopping(
    settings: dict[str, Any], dataset: Dataset, validation: pd.DataFrame
) -> dict[str, Any]:
    """Train one model until its validation NDCG stops improving.

    Args:
        settings: Arguments of `SASRecModel`, in addition to `COMMON_SETTINGS`.
        dataset: The training events.
        validation: One row of `user_id` and target `item_id` per user.

    Returns:
        The `settings`, the best `ndcg`, and the CPU `seconds` that it took to reach it.
    """
    seed_everything(0, verbose=False)
    EpochTimer.total_seconds = 0.0
    model = SASRecModel(**COMMON_SETTINGS, **settings, get_trainer_func=_create_trainer)
    best_result = {"ndcg": -np.inf}
    evaluations_without_improvement = 0
    while evaluations_without_improvement < MAX_EVALUATIONS_WITHOUT_IMPROVEMENT:
        model.fit_partial(dataset, EPOCHS_PER_EVALUATION, EPOCHS_PER_EVALUATION)
        ndcg = _compute_ndcg(model, dataset, validation)
        result = {"settings": settings, "ndcg": ndcg, "seconds": EpochTimer.total_seconds}
        print(result, file=sys.stderr, flush=True)
        if ndcg > best_result["ndcg"]:
            best_result = result
            evaluations_without_improvement = 0
        else:
            evaluations_without_improvement += 1
    return best_result


def _create_trainer() -> Trainer:
    return Trainer(
        callbacks=[EpochTimer()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _compute_ndcg(model: SASRecModel, dataset: Dataset, validation: pd.DataFrame) -> float:
    recommendations = model.recommend(validation["user_id"], dataset, K, filter_viewed=True)
    hits = recommendations.merge(validation, on=["user_id", "item_id"])
    gains = 1 / np.log2(1 + hits["rank"])
    return gains.sum() / len(validation)


def main() -> None:
    """Train each of `CANDIDATE_SETTINGS` on the files that the command line names."""
    training = pd.read_parquet(sys.argv[1])
    validation = pd.read_parquet(sys.argv[2])
    dataset = Dataset.construct(training.assign(weight=1.0))
    results = [
        train_with_early_stopping(settings, dataset, validation) for settings in CANDIDATE_SETTINGS
    ]
    print(json.dumps(results))


if __name__ == "__main__":
    main()
