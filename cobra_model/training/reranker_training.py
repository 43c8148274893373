"""Training the reranker on queries that COBRA's network has not been trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cobra_model.data.pair_values import NO_ITEM
from cobra_model.data.ragged import FloatArray
from cobra_model.evaluation.batch import EvaluationBatch
from cobra_model.evaluation.metrics import compute_ndcg
from cobra_model.network.layers import compute_segment_logsumexp, gather_rows
from cobra_model.network.reranker import RerankerNetwork
from cobra_model.ranking.features import build_candidate_features
from cobra_model.ranking.reranking import BATCH_SIZE
from cobra_model.recommender import Recommender
from cobra_model.training.tuning import NDCG_CUTOFF

MIN_EXAMPLE_COUNT = 100  # With fewer, COBRA's own ranking is served.
QUERIES_PER_STEP = 24
EPOCHS = 8
MIN_STEPS = 200
MAX_STEPS = 1200
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.5
HOLDOUT_FRACTION = 0.2  # The newest examples, on which the reranker is checked.
HOLDOUT_STEP_FRACTION = 0.5  # The steps before they join the training data.
# The choices for the share of COBRA's own log-probability in the final logit.
COBRA_SHARES = (0, 0.15, 0.3, 0.5)
# The newest examples are a few days, which differ by more than their sizes suggest. So the check
# only catches a collapse: an NDCG under this fraction of COBRA's own.
MIN_NDCG_RATIO = 0.8
STANDARDIZATION_SAMPLE_SIZE = 500


class RankingExample(NamedTuple):
    """A query that has a target among its candidates.

    Attributes:
        features: [C, features] float16 values. The first is COBRA's own log-probability.
        is_target: [C] mask of the targets.
        target_count: The query's targets, including those that are not candidates.
    """

    features: Tensor
    is_target: Tensor
    target_count: int


def collect_examples(recommender: Recommender, batch: EvaluationBatch) -> list[RankingExample]:
    """Compute the candidates of validation queries, as they would have been served.

    Args:
        recommender: A model that was not trained on the queries, with a snapshot from before them.
        batch: Queries that have a history.

    Returns:
        The examples. A user's own items are always candidates, since a request can allow them.
    """
    examples = []
    for start in range(0, len(batch.histories), BATCH_SIZE):
        part = batch[start : start + BATCH_SIZE]
        items, _, values = build_candidate_features(recommender.retriever, part.histories, False)
        hits, target_counts = part.find_hits(items)
        for row in np.flatnonzero(hits.any(axis=1)):
            is_item = items[row] != NO_ITEM
            features = torch.from_numpy(values[row, is_item]).half()
            is_target = torch.from_numpy(hits[row, is_item])
            examples.append(RankingExample(features, is_target, int(target_counts[row])))
    return examples


def train_reranker(examples: Sequence[RankingExample], seed: int) -> RerankerNetwork | None:
    """Train with a softmax over each query's candidates.

    Args:
        examples: The examples, oldest first.
        seed: Seeds the weights and the order of the examples.

    Returns:
        The reranker, or `None` if there are too few examples, or if it ranks the newest ones much
        worse than COBRA does before it has been trained on them.
    """
    if len(examples) < MIN_EXAMPLE_COUNT:
        return None
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = _create_network(examples)
    optimizer = torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    step_count = int(np.clip(EPOCHS * len(examples) / QUERIES_PER_STEP, MIN_STEPS, MAX_STEPS))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    example_count = int((1 - HOLDOUT_FRACTION) * len(examples))
    cobra_share = 0.0
    for step in range(step_count):
        if step == int(HOLDOUT_STEP_FRACTION * step_count):
            *ndcgs, cobra_ndcg = _measure_mixtures(network, examples[example_count:])
            if max(ndcgs) < MIN_NDCG_RATIO * cobra_ndcg:
                return None
            cobra_share = COBRA_SHARES[np.argmax(ndcgs)]
            example_count = len(examples)
        indices = rng.choice(example_count, QUERIES_PER_STEP, replace=False)
        _compute_loss(network, [examples[index] for index in indices.tolist()]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    network.cobra_share.fill_(cobra_share)
    return network.requires_grad_(False)


def _create_network(examples: Sequence[RankingExample]) -> RerankerNetwork:
    stride = max(1, len(examples) // STANDARDIZATION_SAMPLE_SIZE)
    features = torch.cat([example.features for example in examples[::stride]]).float()
    deviations = features.std(0)
    network = RerankerNetwork(features.shape[1])
    network.mean.copy_(features.mean(0))
    # A feature that is constant in training is ignored, since its weights are never trained.
    network.scale.copy_(torch.where(deviations > 1e-3, 1 / deviations.clamp(min=0.3), 0))
    return network


def _compute_loss(network: RerankerNetwork, examples: Sequence[RankingExample]) -> Tensor:
    features, is_target, target_counts = zip(*examples, strict=True)
    query_indices = torch.repeat_interleave(torch.tensor([len(mask) for mask in is_target]))
    logits = network(torch.cat(features).float())
    log_normalizers = compute_segment_logsumexp(logits, query_indices, len(examples))
    targets = torch.cat(is_target).nonzero()[:, 0]
    target_queries = query_indices[targets]
    losses = gather_rows(log_normalizers, target_queries) - gather_rows(logits, targets)
    # Halfway between equal targets and, as in recall, equal queries.
    weights = torch.tensor(target_counts)[target_queries] ** -0.5
    return weights @ losses / len(examples)


@torch.no_grad()
def _measure_mixtures(network: RerankerNetwork, examples: Sequence[RankingExample]) -> FloatArray:
    """Return the total NDCG with each of `COBRA_SHARES`, and then that of COBRA alone."""
    shares = torch.tensor([*COBRA_SHARES, 1])[:, None]
    totals = np.zeros(len(shares))
    for example in examples:
        features = example.features.float()
        scores = torch.lerp(network(features), features[:, 0], shares)
        hits = example.is_target[scores.argsort(descending=True)].numpy()
        totals += compute_ndcg(hits, np.full(len(shares), example.target_count), NDCG_CUTOFF)
    return totals
