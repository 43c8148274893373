import datetime as dt

import numpy as np
import pytest

from feature_store.checks.semantic_ids import validate_semantic_ids
from feature_store.checks.tables import validate_catalogue, validate_recommendations, validate_split
from feature_store.errors import DataError
from feature_store.settings import CheckSettings, ItemSource


def test_collapsed_semantic_ids_are_refused_but_one_common_text_is_not(page_path):
    text_indices = np.append(np.arange(640), np.zeros(5000, int))
    codes = text_indices[:, None]
    validate_semantic_ids(codes % 32, text_indices, 32, page_path)
    assert "Content-Security-Policy" in page_path.read_text()
    with pytest.raises(DataError, match="collapse"):
        validate_semantic_ids(codes % 4, text_indices, 32, page_path)
    with pytest.raises(DataError, match="giant_shard"):
        validate_semantic_ids(codes.clip(max=31), text_indices, 32, page_path)


def test_catalogue_that_halves_is_refused(spark, page_path):
    items = spark.range(50).selectExpr(
        "array('mug') fields", "array(1.0) embedding", "true available", "false bad_launch"
    )
    source = ItemSource(path="items.csv", id="id", text="title")
    validate_catalogue(items, source, 60, CheckSettings(), page_path)
    with pytest.raises(DataError, match=r"catalogue_size: .* is 0.5.*--catalogue"):
        validate_catalogue(items, source, 100, CheckSettings(), page_path)


def test_event_at_the_query_time_leaks_only_in_the_daily_split(spark, page_path):
    training = spark.sql("SELECT date'1970-01-02' day")
    cases = spark.sql("SELECT array(5, 86400) times, 86400 now")
    validate_split(training, cases, None, page_path)
    with pytest.raises(DataError, match=r"(?s)future_histories.*future_training"):
        validate_split(training, cases, dt.date(1970, 1, 2), page_path)


def test_invalid_recommendations_are_refused(spark, page_path):
    recommendations = spark.sql(
        "SELECT 'u' user_id, explode(array('a', 'a')) item_id, float('nan') score"
    )
    catalogue = spark.sql("SELECT 'a' item_id, false available")
    with pytest.raises(DataError, match=r"(?s)served.*repeats.*unavailable.*scores"):
        validate_recommendations(recommendations, 3, catalogue, page_path)
