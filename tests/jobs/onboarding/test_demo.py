import pyarrow.parquet as pq

from cobra_jobs.config import load_config
from cobra_jobs.onboarding.demo import SAMPLE_USER, TEST_DAY, prepare_demo


def test_demo_data_has_the_test_day_and_the_sample_user_and_keeps_an_edited_config(tmp_path):
    config_path = prepare_demo(tmp_path)
    config = load_config(config_path)
    purchases = pq.read_table(config.events.path, columns=config.events.required_columns)
    products = pq.read_table(config.items.path, columns=config.items.required_columns)

    assert TEST_DAY in purchases[config.events.time].cast("date32").unique().to_pylist()
    assert int(SAMPLE_USER) in purchases[config.events.user].unique().to_pylist()
    sold_ids = set(purchases[config.events.item].unique().to_pylist())
    assert set(products[config.items.id].to_pylist()) <= sold_ids

    config_path.write_text("edited")
    assert prepare_demo(tmp_path).read_text() == "edited"
