"""Runs the custom expectations of the config."""

from collections.abc import Iterator, Sequence

import great_expectations.expectations as gxe
from great_expectations.core import ExpectationValidationResult
from great_expectations.exceptions import GreatExpectationsError
from great_expectations.expectations.registry import get_expectation_impl
from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from feature_store.checks.gx_context import create_context
from feature_store.errors import DataError, SetupError
from feature_store.settings import ExpectationConfig
from feature_store.storage.spark_errors import classify_spark_error


def run_custom_expectations(
    frame: DataFrame, expectations: Sequence[ExpectationConfig], section: str
) -> list[str]:
    """Validate a table against the user's expectations.

    Args:
        frame: The table.
        expectations: The expectations, from the config.
        section: Their key under `checks`, for messages.

    Returns:
        A message for each expectation that is not met. None quotes a value of the table.

    Raises:
        DataError: An expectation has an unknown type, a wrong column or a wrong argument.
        SetupError: The storage or the JVM failed.
    """
    messages = []
    for config in expectations:
        expectation = _build_expectation(config, section)
        try:
            result = _run_expectation(_cast_bounded_column(frame, config, expectation), expectation)
        except Exception as error:  # Great Expectations raises built-in types as well as its own
            raise _translate_error(error, config, section, frame.columns) from error
        if not result.success:
            messages.append(_describe_failure(config, result, section))
    return messages


def _build_expectation(config: ExpectationConfig, section: str) -> gxe.Expectation:
    try:
        return get_expectation_impl(str(config["type"]))(**_get_arguments(config))
    except (GreatExpectationsError, ValueError) as error:
        raise DataError(f"checks.{section}: {config} is not an expectation. {error}") from error


def _get_arguments(config: ExpectationConfig) -> ExpectationConfig:
    return {name: value for name, value in config.items() if name != "type"}


def _cast_bounded_column(
    frame: DataFrame, config: ExpectationConfig, expectation: gxe.Expectation
) -> DataFrame:
    """Source columns are text, so cast one whose values the expectation compares with numbers."""
    column = config.get("column")
    bounds = [getattr(expectation, name, None) for name in ("min_value", "max_value")]
    has_numeric_bound = any(isinstance(bound, float) for bound in bounds)
    is_bound_on_count = "length" in config["type"] or "unique" in config["type"]
    if column not in frame.columns or is_bound_on_count or not has_numeric_bound:
        return frame
    return frame.withColumn(column, F.col(f"`{column}`").try_cast("double"))


def _run_expectation(frame: DataFrame, expectation: gxe.Expectation) -> ExpectationValidationResult:
    """Use a `Validator`, because `Batch.validate` reduces every exception to its text."""
    context = create_context()
    asset = context.data_sources.add_spark("cobra", persist=False).add_dataframe_asset("table")
    batch_definition = asset.add_batch_definition_whole_dataframe("all")
    batch_request = batch_definition.build_batch_request({"dataframe": frame})
    validator = context.get_validator(batch_request=batch_request)
    [result] = validator.graph_validate(
        [expectation.configuration],
        runtime_configuration={"catch_exceptions": False, "result_format": "BASIC"},
    )
    return result


def _translate_error(
    error: Exception, config: ExpectationConfig, section: str, columns: Sequence[str]
) -> Exception:
    environment_fault = _find_environment_fault(error)
    if environment_fault:
        return SetupError(
            f"checks.{section}: Spark or the storage failed ({environment_fault}) while "
            f"{config['type']} was evaluated. Run again."
        )
    data_error = DataError(
        f"checks.{section}: cannot apply {config}. Check its arguments and its column. "
        f"The columns are: {', '.join(columns)}."
    )
    data_error.add_note(str(error).partition("\n")[0])  # it can quote a value
    return data_error


def _find_environment_fault(error: BaseException) -> str | None:
    """Return the name of the fault, or None if the expectation is to blame."""
    for cause in _iterate_causes(error):
        if isinstance(cause, CapturedException | Py4JJavaError):
            failure = classify_spark_error(cause)
            return None if failure.is_input_error else failure.condition
        if isinstance(cause, Py4JError | OSError | MemoryError):
            return type(cause).__name__
    return None


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _describe_failure(
    config: ExpectationConfig, result: ExpectationValidationResult, section: str
) -> str:
    details = result.result
    observed_value = details.get("observed_value")
    if "unexpected_count" in details and "element_count" in details:
        unexpected_count = details["unexpected_count"]
        observation = f"{unexpected_count:,} of {details['element_count']:,} rows violate it"
    elif isinstance(observed_value, int | float) and not _observes_cell(config):
        observation = f"found {observed_value}"
    else:
        observation = "the table does not meet it"
    arguments = ", ".join(f"{name} {value}" for name, value in _get_arguments(config).items())
    return f"{config['type']}: expected {arguments}; {observation}. See checks.{section}."


def _observes_cell(config: ExpectationConfig) -> bool:
    """Whether the observed statistic can be one row's value, and so a numeric user id."""
    return any(f"_column_{name}_" in config["type"] for name in ("min", "max", "median"))
