import runpy
from pathlib import Path

import pytest

from cobra_jobs.config import load_config
from cobra_jobs.errors import JobError


def test_ids_stay_strings_and_paths_start_at_the_file(config_path):
    config = load_config(config_path)
    assert config.items.exclude == ["00123", "NO", "7"]
    assert config.workspace == str(config_path.parent / "workspace")


def test_settings_override_their_preset(config_path):
    overrides = ["preset=paper", "model.ids.codes=8", "spark.conf.spark.a.b=1"]
    config = load_config(config_path, overrides)
    assert (config.model.ids.levels, config.model.ids.codes) == (3, 8)
    assert config.spark.conf == {"spark.a.b": "1"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("events.wher=1", "events.wher: unknown key. Did you mean 'where'"),
        ("split.kind=weekly", "split.kind: .*'daily' or 'leave_one_out'"),
        ("time_zone=Mars", "time_zone: use a name.*'Mars'"),
        ("seed", "key.path=value"),
    ],
)
def test_an_invalid_setting_is_named(config_path, override, message):
    with pytest.raises(JobError, match=message):
        load_config(config_path, [override])


def test_secrets_are_redacted_whatever_their_key(config_path):
    overrides = ["spark.conf.a=long-value", "spark.conf.b.password=pw1", "spark.conf.memory=4g"]
    config = load_config(config_path, overrides)
    text = "a=long-value password=pw1 memory=4g at https://me:pw2@host/path"
    assert config.redact_secrets(text) == "a=*** password=*** memory=4g at https://***@host/path"


def test_the_reference_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate_configuration.py"))
    assert script["PAGE_PATH"].read_text(encoding="utf-8") == script["render_page"]()
