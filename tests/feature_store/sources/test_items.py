import datetime as dt

import pytest

from feature_store.errors import DataError
from feature_store.settings import ItemSource
from feature_store.sources.items import build_catalogue


def test_catalogue_has_one_description_for_each_item(read_source, tmp_path):
    (tmp_path / "items.jsonl").write_text(
        """{'id': '007', 'title': 'Bob\\'s mug', 'tags': [['red'], ['red', 'tall']], 'price': 4.5}
        {"id": "007", "title": "M"}
        {"id": "8", "stock": 0, "vector": [0.5, -1], "since": "2024-03-01"}
        {"id": "POST", "title": "Postage"}"""
    )
    source = ItemSource(
        path=str(tmp_path),
        id="id",
        text=["title", "tags"],
        attributes="price",
        available="stock",
        embedding="vector",
        launched="since",
        exclude="POST",
    )

    rows = build_catalogue(read_source(source), source, 0.05).collect()

    assert sorted(tuple(row) for row in rows) == [
        ("007", ["Bob's mug", "red, tall"], ["4.5"], None, True, None, False),
        ("8", ["", ""], [""], [0.5, -1], False, dt.date(2024, 3, 1), False),
    ]


def test_malformed_catalogue_is_refused_with_a_sample_in_a_note(read_source, tmp_path):
    (tmp_path / "items.csv").write_text("id,title\n1,mug\n2,mug,tall\n3,mug,tall\n")
    source = ItemSource(path=str(tmp_path), id="id", text="title")
    with pytest.raises(DataError, match="2 of the catalogue's 3 rows are malformed") as raised:
        build_catalogue(read_source(source), source, 0.05)
    assert "mug,tall" not in str(raised.value)
    assert "mug,tall" in raised.value.__notes__[0]
