"""The manual's links and examples, run as a reader would."""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
import typer

from cobra_jobs.cli import app
from cobra_jobs.config import load_config
from cobra_jobs.errors import JobError
from support.commands import run_cli
from support.project import Project
from support.synthetic_data import write_project

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def list_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def format_anchor(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def list_commands(page, program="cobra"):
    """Return the arguments of each command of `program` in the page's shell blocks."""
    lines = "".join(list_code_blocks(page, "sh")).splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith(f"{program} ")
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_commands_and_configs_are_valid(page, tmp_path):
    text = page.read_text()
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in map(format_anchor, headings)
    commands = typer.main.get_command(app).commands
    for name, arguments in re.findall(r"(?:^|`)cobra ([a-z][a-z-]*)([^`#\n]*)", text, re.M):
        known_flags = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert set(re.findall(r"--[a-z][a-z-]*", arguments)) <= known_flags
    for block in list_code_blocks(page, "yaml"):
        base_config = "" if "name:" in block else list_code_blocks("docs/data.md", "yaml")[0]
        (tmp_path / "cobra.yaml").write_text(base_config + block)
        assert load_config(tmp_path / "cobra.yaml").name


def run_readme_commands(directory):
    """They run with a small model in place of the default."""
    config = write_project(directory).read_text()
    logs = {path: pd.read_csv(path, dtype=str) for path in directory.glob("logs/*.csv")}
    for path, rows in logs.items():
        rows.to_csv(f"{path}.gz", index=False)
    pd.concat(logs.values()).to_csv(directory / "events.csv", index=False)
    items = pd.read_csv(directory / "items.csv", dtype=str).rename(columns={"id": "item"})
    for name in ("items.csv", "products.csv"):
        items.to_csv(directory / name, index=False)
    init_arguments, run_arguments, *_ = list_commands("README.md")
    with chdir(directory):
        run_cli(*init_arguments)
        with Path(run_arguments[1]).open("a") as config_file:
            config_file.write(config[config.index("model:") :])
        Path("output.txt").write_text(run_cli(*run_arguments))


@pytest.fixture
def reader_project(build_once, tmp_path, monkeypatch):
    """A copy of the directory in which the README's commands ran, as the working directory."""
    shutil.copytree(
        build_once("reader", run_readme_commands).directory, tmp_path, dirs_exist_ok=True
    )
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path / "shop")


def test_the_readme_gets_a_champion(reader_project):
    assert "Version 1 was promoted" in Path("output.txt").read_text()
    assert list_commands("README.md")[0] == list_commands("docs/data.md")[0]


def test_the_python_examples_run(reader_project, monkeypatch):
    monkeypatch.setattr("cobra_model.training.dataset_statistics.MIN_STEPS", 20)
    monkeypatch.setenv("AIRFLOW_HOME", str(Path.cwd() / "airflow"))
    namespace = {}
    for page in PAGES:
        for block in list_code_blocks(page, "python"):
            exec(block.replace("/etc/cobra/shop.yaml", "shop/cobra.yaml"), namespace)
    for name in ("champion", "model"):
        assert len(set(namespace[name].recommend([[]])["item_id"].to_pylist())) == 10
    assert namespace["cobra_shop"].has_task("train")


def test_the_serving_examples_run(reader_project):
    serve, start, show_results, stop = list_commands("docs/serving.md")
    [[address, *options]] = list_commands("docs/serving.md", "curl")
    assert serve == ["serve", "shop/cobra.yaml"]
    assert "challenger" in run_cli(*start)
    with reader_project.start_server() as client:
        address = address.replace("8000", str(client.base_url.port))
        response = json.loads(subprocess.check_output(["curl", address, *options]))
    assert (len(response["items"]), response["model_version"]) == (3, 1)
    with pytest.raises(JobError, match="no valid day since the start"):
        run_cli(*show_results)
    assert "Stopped" in run_cli(*stop)


@pytest.mark.slow
def test_the_report_examples_run(reader_project):
    outputs = [run_cli(*arguments) for arguments in list_commands("docs/report.md")]
    _, report, _, comparison, trend = outputs
    assert "The difference" in Path(report.rpartition(": ")[2].strip()).read_text()
    assert "seed" in comparison
    assert "Over all days" in trend
