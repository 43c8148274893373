import pytest

from cobra_jobs.pipeline.code_digests import find_dependencies
from cobra_jobs.pipeline.stages import STAGES


def list_affected_stages(module):
    return [stage.name for stage in STAGES if module in find_dependencies(stage.module)]


@pytest.mark.parametrize(
    ("module", "stages"),
    [
        ("feature_store.sources.items", ["ingest"]),
        ("feature_store.checks.days", ["check"]),
        ("feature_store.transforms.kcore", ["split", "filter"]),
        ("cobra_model.training.trainer", ["train"]),
        ("cobra_jobs.reporting.page", []),
        ("cobra_jobs.serving.app", []),
        ("cobra_jobs.cli.pipeline", []),
    ],
)
def test_a_module_is_in_the_keys_of_the_stages_that_run_it(module, stages):
    assert list_affected_stages(module) == stages


def test_no_model_code_is_in_the_keys_of_the_data_stages():
    for stage in STAGES[:4]:
        assert not [name for name in find_dependencies(stage.module) if "cobra_model" in name]
