"""Classifies Spark's exceptions by their error conditions, which hold no source values."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from py4j.java_gateway import JavaObject, is_instance_of
from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors.exceptions.captured import CapturedException

READ_FAILURE = "FAILED_READ_FILE"
# SQLSTATE class 22 is a data exception, such as a failed cast, and 42 an invalid query.
INPUT_SQL_STATE_CLASSES = ("22", "42")
# These have class 42, but report the state of the storage.
STORAGE_CONDITIONS = ("PATH_NOT_FOUND", "PATH_ALREADY_EXISTS", "DELTA_")
INVALID_REGEX = "java.util.regex.PatternSyntaxException"


@dataclass(frozen=True)
class SparkFailure:
    """The cause of a failed Spark query.

    Attributes:
        condition: Spark's name for the error, such as `CAST_INVALID_INPUT`, or else the class of
            the innermost Java exception.
        is_input_error: Whether the query or a value in the data is invalid, so that a retry would
            fail too.
        parameters: The parameters of Spark's message. They can quote source values.
    """

    condition: str
    is_input_error: bool
    parameters: dict[str, str] = field(default_factory=dict)

    @property
    def unreadable_uri(self) -> str | None:
        """The URI of the file that Spark failed to read, if that is the failure."""
        if self.condition.startswith(READ_FAILURE):
            return self.parameters.get("path")
        return None


def classify_spark_error(error: CapturedException | Py4JJavaError) -> SparkFailure:
    """Find the cause of an exception from the JVM, under wrappers such as `TASK_WRITE_FAILED`.

    Args:
        error: An exception that a Spark call raised.

    Returns:
        The outermost failure to read a file or invalid input, or else the innermost cause.
    """
    failure = SparkFailure(type(error).__name__, is_input_error=False)
    for throwable in _iterate_causes(error):
        failure = _classify_throwable(throwable)
        if failure.is_input_error or failure.unreadable_uri:
            break
    return failure


def _iterate_causes(error: CapturedException | Py4JJavaError) -> Iterator[JavaObject]:
    # PySpark converts only some exception classes, and has no public accessor for their causes.
    throwable = error.java_exception if isinstance(error, Py4JJavaError) else error._origin
    while throwable is not None:
        yield throwable
        throwable = throwable.getCause()


def _classify_throwable(throwable: JavaObject) -> SparkFailure:
    class_name = throwable.getClass().getName()
    has_condition = is_instance_of(
        SparkContext._gateway, throwable, "org.apache.spark.SparkThrowable"
    )
    condition = throwable.getCondition() if has_condition else None
    if not condition:
        return SparkFailure(class_name, is_input_error=class_name == INVALID_REGEX)
    sql_state = throwable.getSqlState() or ""
    is_storage_error = condition.startswith(STORAGE_CONDITIONS)
    is_input_error = sql_state.startswith(INPUT_SQL_STATE_CLASSES) and not is_storage_error
    return SparkFailure(condition, is_input_error, dict(throwable.getMessageParameters()))
