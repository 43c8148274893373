"""The model and the test set -> metrics, `predictions.parquet` and the report's details.

`scores.parquet` has each test user's score under the model and each baseline, for the gate.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.scoring import RankerScores, list_rankers, score_rankers
from cobra_jobs.registry.gate import MODEL, RETRIEVAL
from cobra_jobs.reporting.details import EvaluationDetails
from cobra_jobs.workspace import outputs
from cobra_jobs.workspace.model_inputs import ModelInputs
from cobra_model.evaluation.batch import EvaluationBatch, iterate_evaluation_batches
from cobra_model.evaluation.samples import describe_shards, sample_users
from cobra_model.ranking.ranking import Ranking
from cobra_model.recommender import Recommender
from cobra_model.serialization import write_parquet
from feature_store import schemas
from feature_store.storage.arrow_tables import open_dataset


def run_stage(context: RunContext, output_directory: UPath) -> outputs.EvaluateOutput:
    """Execute `evaluate`.

    Args:
        context: The run.
        output_directory: A new directory for this attempt.

    Returns:
        The metrics of the model and the baselines.
    """
    recommender = Recommender.load(context.results[outputs.IndexOutput].directory / "test")
    snapshot = recommender.snapshot
    inputs = ModelInputs.for_test(context.config, context.results)
    test_set = open_dataset(inputs.directory / "test")

    output_directory.mkdir(parents=True)
    with (
        (output_directory / outputs.PREDICTIONS_FILE).open("wb") as file,
        pq.ParquetWriter(file, schemas.PREDICTIONS) as writer,
    ):

        def write_predictions(batch: EvaluationBatch, rankings: Mapping[str, Ranking]) -> None:
            writer.write_table(rankings[MODEL].to_table(batch.user_ids, snapshot.id_map))

        scores = score_rankers(
            list_rankers(recommender),
            test_set,
            snapshot,
            context.display.report_progress,
            write_predictions,
        )
    gate_scores = pa.table({name: result.gate_scores for name, result in scores.items()})
    write_parquet(output_directory / outputs.SCORES_FILE, gate_scores)

    first_batch = next(iterate_evaluation_batches(test_set, snapshot.id_map))
    details = EvaluationDetails(
        estimates={name: result.metrics.get_estimates(snapshot) for name, result in scores.items()},
        shards=describe_shards(snapshot),
        users=sample_users(recommender, first_batch),
    )
    details.save(output_directory)

    groups = {group: _get_metrics(scores, group) for group in scores[MODEL].metrics.user_counts}
    overall = groups.pop("all")
    return outputs.EvaluateOutput(
        test_users=overall.users,
        test_users_sampled=overall.users == context.config.split.test_users,
        seen_excluded=recommender.excludes_seen(),
        metrics=overall.metrics,
        retrieval=overall.retrieval,
        baselines=overall.baselines,
        groups=groups,
    )


def _get_metrics(scores: Mapping[str, RankerScores], group: str) -> outputs.GroupMetrics:
    means = {name: result.metrics.get_means(group) for name, result in scores.items()}
    model_means = means.pop(MODEL)
    retrieval_means = means.pop(RETRIEVAL, model_means)
    user_count = scores[MODEL].metrics.user_counts[group]
    return outputs.GroupMetrics(
        users=user_count, metrics=model_means, retrieval=retrieval_means, baselines=means
    )
