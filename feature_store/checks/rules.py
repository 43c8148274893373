"""Rules, which are limits on named metrics, and their evaluation as an expectation suite."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from upath import UPath

from feature_store.checks.gx_context import create_context, write_data_docs
from feature_store.errors import DataError

# Messages by day label. Each message starts with the name of its rule and a colon.
type MessagesByDay = dict[str, list[str]]
# Metric values by rule name. A rule is skipped where its metric is missing or None.
type Metrics = Mapping[str, float | None]


@dataclass(frozen=True)
class Rule:
    """Limits on one metric.

    Attributes:
        name: The name of the rule and of its metric. Users see it, and workspaces store it.
        description: What the metric is, as the subject of a sentence.
        remedy: What to do about a violation.
        min_value: The inclusive lower limit, if there is one.
        max_value: The inclusive upper limit, if there is one.
    """

    name: str
    description: str
    remedy: str
    min_value: float | None = None
    max_value: float | None = None


@dataclass(frozen=True)
class Violation:
    """A metric that is outside its rule's limits.

    Attributes:
        subject: What was measured, such as a day or a file.
        rule: The rule.
        value: The value of the metric.
    """

    subject: str
    rule: Rule
    value: float

    @property
    def message(self) -> str:
        """The rule's name, the observed and expected values, and the remedy."""
        rule = self.rule
        if rule.min_value is not None and self.value < rule.min_value:
            expected = f"at least {rule.min_value:.3g}"
        else:
            expected = f"at most {rule.max_value:.3g}"
        observation = f"{rule.description} is {self.value:.3g}"
        return f"{rule.name}: {observation}, expected {expected}. {rule.remedy}"


def evaluate_rules(
    metrics_by_subject: Mapping[str, Metrics], rules: Sequence[Rule], page_path: UPath
) -> list[Violation]:
    """Evaluate rules on several subjects, and write the Data Docs page.

    Args:
        metrics_by_subject: The metrics of each subject, such as a day or a file.
        rules: The rules.
        page_path: The page to write. Its stem names the suite.

    Returns:
        The violations, in the order of `rules`.
    """
    table = pd.DataFrame(
        list(metrics_by_subject.values()),
        index=pd.Index(list(metrics_by_subject), name="row"),
        columns=[rule.name for rule in rules],
        dtype=float,
    )
    expectations = [
        gxe.ExpectColumnValuesToBeBetween(
            column=rule.name,
            min_value=rule.min_value,
            max_value=rule.max_value,
            notes=rule.description,
        )
        for rule in rules
    ]
    asset = create_context().data_sources.add_pandas("cobra").add_dataframe_asset(page_path.stem)
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
    suite = gx.ExpectationSuite(page_path.stem, expectations)
    suite_result = batch.validate(suite, result_format="COMPLETE")
    write_data_docs(suite_result, page_path)

    unexpected_rows = {
        result.expectation_config.kwargs["column"]: result.result["unexpected_index_list"]
        for result in suite_result.results
        if result.expectation_config
    }
    return [
        Violation(row["row"], rule, table.at[row["row"], rule.name])
        for rule in rules
        for row in unexpected_rows[rule.name]
    ]


def enforce_rules(subject: str, metrics: Metrics, rules: Sequence[Rule], page_path: UPath) -> None:
    """Evaluate rules on one subject, and write the Data Docs page.

    Args:
        subject: What was measured, as the start of a sentence, such as `The catalogue`.
        metrics: Its metrics.
        rules: The rules.
        page_path: The page to write.

    Raises:
        DataError: A rule is violated. The message lists every violation.
    """
    violations = evaluate_rules({subject: metrics}, rules, page_path)
    if violations:
        messages = "\n".join(violation.message for violation in violations)
        raise DataError(f"{subject} failed the check {messages}")
