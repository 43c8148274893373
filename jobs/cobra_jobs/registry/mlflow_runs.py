"""The MLflow run of an evaluation: its settings, metrics, report and logged model."""

import json
import tempfile
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Metric, Param
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array
from upath import UPath

from cobra_jobs.config import Config
from cobra_jobs.errors import DISTRIBUTION_NAME
from cobra_jobs.mappings import flatten_mapping
from cobra_jobs.registry import gate
from cobra_jobs.registry.mlflow_store import MlflowStore
from cobra_jobs.registry.promotion_log import ModelVersion
from cobra_jobs.workspace import outputs
from cobra_jobs.workspace.run_results import DATA_DOCS_DIRECTORY, MlflowRun, RunResults
from cobra_model.errors import ModelError

WORKSPACE_TAG = "cobra.workspace"  # marks the runs whose models `tidy` may delete
EVALUATION_TAG = "cobra.evaluation"  # has `ModelVersion.identity`
DATA_VERSIONS_FILE = "data.json"


@dataclass(frozen=True)
class RunRecord:
    """Everything that is logged to one run. Directories are relative to the workspace."""

    name: str
    identity: str
    evaluation_directory: str
    index_directory: str
    params: dict[str, Any]  # nested
    metrics: dict[str, Any]  # nested
    loss_curve: list[dict[str, float]] = field(default_factory=list)
    text_artifacts: dict[str, str] = field(default_factory=dict)  # by path
    baseline: str | None = None  # the one that the logged model ranks with


def build_run_record(
    results: RunResults, config: Config, code_version: str, data_digest: str
) -> RunRecord:
    """Describe a pipeline run that has reached `evaluate`.

    Args:
        results: Its results.
        config: Its settings.
        code_version: The digest of the installed code.
        data_digest: The digest of the data that it saw.

    Returns:
        The record to log.
    """
    check = results[outputs.CheckOutput].output
    training = results[outputs.TrainOutput].output
    evaluation = results[outputs.EvaluateOutput].output
    core_counts = results[outputs.FilterOutput].output.get_counts()
    provenance = {
        "date": results.date,
        "code_version": code_version,
        "parent": training.warm_start.parent_version,
        "data_digest": data_digest,
    }
    metrics = {
        **evaluation.metrics,
        "retrieval": evaluation.retrieval,
        "baselines": evaluation.baselines,
        "groups": {name: group.metrics for name, group in evaluation.groups.items()},
        "counts": core_counts | {"test_users": evaluation.test_users},
        "rows": check.row_counts,
        "ids": results[outputs.AssignIdsOutput].output.model_dump(),
        "fusion": training.fusion,
        "validation_ndcg_at_50": training.validation_ndcg_at_50,
        "seconds": results.get_stage_seconds(),
    }
    data_versions = {
        "days": check.valid_days,
        "catalogues": [
            {"digest": snapshot.digest, "items": snapshot.item_count, "day": snapshot.day}
            for snapshot in check.catalogue_snapshots
        ],
        "refused": check.refused_days,
        "warnings": check.warnings,
        "accepted": check.accepted_days,
    }
    text_artifacts = {DATA_VERSIONS_FILE: json.dumps(data_versions, indent=2)}
    for page in results.list_data_docs():
        text_artifacts[f"{DATA_DOCS_DIRECTORY}/{page.name}"] = page.read_text(encoding="utf-8")
    return RunRecord(
        name=str(results.date or config.split.kind),
        identity=results[outputs.EvaluateOutput].relative_path,
        evaluation_directory=results[outputs.EvaluateOutput].relative_path,
        index_directory=results[outputs.IndexOutput].relative_path,
        params=config.dump_without_secrets() | provenance,
        metrics=metrics,
        loss_curve=training.loss_curve,
        text_artifacts=text_artifacts,
    )


def build_version_record(model: ModelVersion) -> RunRecord:
    """Describe a version that has no run in the store: an earlier model, or a baseline.

    Args:
        model: The version.

    Returns:
        The record to log. It has the settings and the test metrics.
    """
    provenance = model.model_dump(include={"date", "code_version", "parent", "data_digest"})
    estimates = model.estimates[gate.MODEL]["all"]
    name = str(model.date or model.config["split"]["kind"])
    return RunRecord(
        name=f"{name}, baseline {model.baseline}" if model.baseline else name,
        identity=model.identity,
        baseline=model.baseline,
        evaluation_directory=model.evaluation_directory,
        index_directory=model.index_directory,
        params=model.config | provenance,
        metrics={name: mean for name, (mean, _) in estimates.items()},
    )


def find_run(store: MlflowStore, identity: str) -> MlflowRun | None:
    """Find the complete run of an evaluation.

    Args:
        store: The MLflow store.
        identity: The evaluation's output directory, or a `ModelVersion.identity`.

    Returns:
        The run, or `None` if this store never had it or it has been deleted.
    """
    for match in store.search_runs(f"tags.`{EVALUATION_TAG}` = '{identity}'"):
        run = store.client.get_run(match.info.run_id)
        if run.outputs and run.outputs.model_outputs:
            model_id = run.outputs.model_outputs[0].model_id
            return MlflowRun(store.experiment_id, run.info.run_id, f"models:/{model_id}")
    return None


def log_run(store: MlflowStore, record: RunRecord) -> MlflowRun:
    """Log a run, with its model and its report.

    Args:
        store: The MLflow store.
        record: What to log.

    Returns:
        The new run.
    """
    timestamp = int(1000 * time.time())
    params = [Param(key, str(value)) for key, value in flatten_mapping(record.params).items()]
    metrics = [
        Metric(key, value, timestamp, step=0)
        for key, value in flatten_mapping(record.metrics, expand_lists=True).items()
        if value is not None
    ]
    for point in record.loss_curve:
        for name in point.keys() - {"step"}:
            metrics.append(Metric(f"loss.{name}", point[name], timestamp, int(point["step"])))

    root = store.workspace.root
    report = root / record.evaluation_directory / outputs.REPORT_FILE
    with mlflow.start_run(
        experiment_id=store.experiment_id, run_name=record.name, tags={WORKSPACE_TAG: str(root)}
    ) as run:
        store.client.log_batch(run.info.run_id, metrics, params)
        for path, text in record.text_artifacts.items():
            mlflow.log_text(text, path)
        if report.exists():  # an old champion's report is past its retention
            mlflow.log_text(report.read_text(encoding="utf-8"), outputs.REPORT_FILE)
        model_uri = _log_model(root / record.index_directory / "serve", record.baseline)
        # This comes last, so that `find_run` never returns an interrupted run.
        mlflow.set_tag(EVALUATION_TAG, record.identity)
    return MlflowRun(store.experiment_id, run.info.run_id, model_uri)


def find_load_error(model_uri: str) -> str | None:
    """Load a logged model and ask it for recommendations, as its users would.

    Args:
        model_uri: The model's URI in the current store.

    Returns:
        Why that failed, or `None` if it succeeded.
    """
    try:
        model = mlflow.pyfunc.load_model(model_uri, suppress_warnings=True)
        history = model.unwrap_python_model().recommender.snapshot.id_map.ids[:1].to_pylist()
        recommendations = model.predict(pd.DataFrame({"history": [history, []]}))
    except (ModelError, ValueError) as error:
        return str(error)
    return None if len(recommendations) else "it returns no recommendations."


def _log_model(recommender_directory: UPath, baseline: str | None) -> str:
    inputs = [
        ColSpec(Array(DataType.string), "history"),
        ColSpec(Array(DataType.long), "times", required=False),
        ColSpec(Array(DataType.string), "types", required=False),
    ]
    params = [ParamSpec("k", DataType.long, 10), ParamSpec("options", DataType.string, "{}")]
    with tempfile.TemporaryDirectory() as directory:
        local_copy = f"{directory}/recommender"
        recommender_directory.fs.get(recommender_directory.path, local_copy, recursive=True)
        if baseline:
            from cobra_model.recommender import Recommender  # torch is slow to import

            Recommender.load(local_copy).with_baseline(baseline).save(local_copy)
        model_info = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"recommender": local_copy},
            signature=ModelSignature(Schema([*inputs]), params=ParamSchema(params)),
            pip_requirements=[f"{DISTRIBUTION_NAME}[registry]=={version(DISTRIBUTION_NAME)}"],
        )
    return model_info.model_uri
