"""Parsing of the command's output."""

import pytest

from cobra_dags.output import OutputParser


def parse_output(*lines):
    parser = OutputParser(lambda text: text.replace("hunter22", "***"))
    logged_lines = list(parser.parse_lines(f"{line}\n" for line in lines))
    assert len(logged_lines) == len(lines)
    return parser


def test_error_message_has_continuation_lines_but_no_sample_rows():
    parser = parse_output(
        "ingest: reading 3 files",
        "Error: 2024-03-02 failed its checks:",
        "  volume: 3 events, expected at least 150.",
        "Sample rows:",
        "  alice,00017,2024-03-02",
    )
    expected = "2024-03-02 failed its checks:\n  volume: 3 events, expected at least 150."
    assert parser.error_message == expected


def test_error_message_ends_at_the_first_unindented_line():
    parser = parse_output("Error: The disk is full.", "Traceback:", '  File "run.py", line 1')
    assert parser.error_message == "The disk is full."


def test_sample_rows_do_not_continue_the_error_of_another_process():
    parser = parse_output(
        "Error: Bad rows.", "Sample rows:", "Error: Connection closed.", "  alice,00017"
    )
    assert parser.error_message == "Connection closed."


def test_secrets_are_redacted_from_the_log_and_the_error():
    parser = OutputParser(lambda text: text.replace("hunter22", "***"))
    assert list(parser.parse_lines(["Error: Bad key hunter22.\n"])) == ["Error: Bad key ***."]
    assert parser.error_message == "Bad key ***."


def test_redaction_does_not_hide_the_exit_status():
    parser = OutputParser(lambda text: text.replace("5", "***"))
    assert list(parser.parse_lines(["Exit status: 65\n"])) == ["Exit status: 6***"]
    assert parser.reported_bad_input


def test_mlflow_url_is_collected():
    url = "http://127.0.0.1:5000/#/experiments/1/runs/abc"
    assert parse_output(f"MLflow run: {url}").mlflow_url == url


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Exit status: 65", True),
        ("[default0]:Exit status: 65", True),
        ("  exitcode  : 65 (pid: 4711)", True),
        ("Exit status: 1", False),
        ("  exitcode  : 1 (pid: 65)", False),
        ("  Exit status: 65", False),
    ],
)
def test_bad_input_under_torchrun_is_recognized(line, expected):
    assert parse_output(line).reported_bad_input == expected


@pytest.mark.parametrize("is_bad_input_first", [True, False])
def test_bad_input_takes_precedence_over_the_errors_of_other_processes(is_bad_input_first):
    reports = [
        ["Error: Connection closed.", "Exit status: 1"],
        ["Error: There is no 5-core.", "Exit status: 65"],
    ]
    if is_bad_input_first:
        reports.reverse()
    parser = parse_output(*reports[0], *reports[1])
    assert parser.reported_bad_input
    assert parser.error_message == "There is no 5-core."
