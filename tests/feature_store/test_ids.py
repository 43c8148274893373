import json
import time

import pytest

from feature_store.ids import hash_id, mentions_user, normalize_id


def test_only_whitespace_and_a_zero_fraction_are_normalized():
    texts = [" 15117.0 ", "-3.0", "00123", "1.5", "v1.0"]
    assert [normalize_id(text) for text in texts] == ["15117", "-3", "00123", "1.5", "v1.0"]


@pytest.mark.parametrize(
    ("user_id", "text"),
    [
        ("15117", "15117"),
        ("15117", "536365,15117.0,mug"),
        ("15117", "refund for customer 15117."),
        ("-41103", '{"user":"-41103"}'),
        ("carol@shop.example", "sent to <carol@shop.example>, twice"),
        ("carol@shop.example", "https://shop.example/?email=carol%40shop.example&page=2"),
        ("Carol van Dyke", "7;Carol van Dyke;mug"),
        ("auth0|5f7c", "mug|auth0|5f7c|2024"),
        ("SHOP\\carol", json.dumps({"user": "SHOP\\carol"})),
        ("Renée", json.dumps({"note": "first line\nRenée"})),
        ('Carol "C" Dyke', '7,"Carol ""C"" Dyke",mug'),
    ],
)
def test_mentioned_id_is_found(user_id, text):
    assert mentions_user(text, {hash_id("other"), hash_id(user_id)})
    assert not mentions_user(text, {hash_id("other")})


@pytest.mark.parametrize("text", ["151170", "215117", "sku-15117", "a_15117", "151,17", "\\ud800"])
def test_id_inside_a_longer_word_is_not_a_mention(text):
    assert not mentions_user(text, {hash_id("15117")})


def test_search_of_a_long_text_is_not_quadratic():
    text = "a," * 20_000 + "15117"  # has 800 million substrings that start and end at a token
    start = time.process_time()
    assert mentions_user(text, {hash_id("15117")})
    assert time.process_time() - start < 20
