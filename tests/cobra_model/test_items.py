import numpy as np
import pyarrow as pa
import pytest

from cobra_model.data.catalogue import Catalogue, ItemMetadata
from cobra_model.items.embedding import embed_texts
from cobra_model.items.rqvae import summarize_semantic_ids, train_rqvae
from cobra_model.items.tokenization import MAX_TOKENS, tokenize_items, train_tokenizer
from cobra_model.settings import IdSettings
from support import synthetic_data
from support.synthetic_data import TEXT_MODEL


def test_the_pretrained_encoder_embeds_similar_texts_nearby_in_any_batch():
    texts = ["a red coffee mug", "a long garden hose with a brass nozzle", "a scarlet tea cup", ""]
    mug, hose, cup, _ = embed_texts(texts, TEXT_MODEL)
    assert mug @ cup > mug @ hose + 0.2
    assert embed_texts(texts[:1], TEXT_MODEL)[0] == pytest.approx(mug, abs=1e-5)


def test_the_pretrained_encoder_is_accurate_on_a_batch_large_enough_for_int8():
    texts = []
    for index in range(600):
        title = synthetic_data.format_title(index % synthetic_data.ITEM_COUNT)
        texts.append(f"{title}, pack of {index}")
    all_embeddings = embed_texts(texts, TEXT_MODEL)
    fp32_embeddings = embed_texts(texts[::20], TEXT_MODEL)
    assert np.vecdot(all_embeddings[::20], fp32_embeddings).min() > 0.99


def test_the_rqvae_uses_its_codes_and_keeps_clusters_together():
    item_count = 2000
    rng = np.random.default_rng(0)
    clusters = rng.integers(8, size=item_count)
    centres = 3 * rng.standard_normal((8, 32))
    embeddings = centres[clusters] + rng.standard_normal((item_count, 32))
    catalogue = Catalogue.from_embeddings(
        ids=pa.array(range(item_count)),
        metadata=ItemMetadata(pa.table({}), (), np.ones(item_count, bool)),
        embeddings=embeddings.astype(np.float32),
    )
    rqvae = train_rqvae(catalogue, IdSettings(levels=2, codes=16, steps=100), seed=0)
    semantic_ids = rqvae.assign_semantic_ids(catalogue)

    assert min(summarize_semantic_ids(semantic_ids, 16)["code_usage"]) > 0.8
    contingency_table = np.zeros((16, 8))
    np.add.at(contingency_table, (semantic_ids[:, 0], clusters), 1)
    purity = contingency_table.max(axis=1).sum() / item_count
    assert purity > 0.95


def test_a_long_field_does_not_displace_the_others():
    fields = [pa.array(["word " * 100, "word"]), pa.array(["acme", "acme"])]
    tokenizer = train_tokenizer(fields)
    tokens, token_types = tokenize_items(tokenizer, fields, item_count=2)
    words = [tokenizer.id_to_token(token) for token in tokens[0]]
    assert words == ["[CLS]", *["word"] * (MAX_TOKENS - 2), "acme"]
    assert token_types[0].tolist() == [0, *[1] * (MAX_TOKENS - 2), 2]
    assert token_types[1, :4].tolist() == [0, 1, 2, 0]
