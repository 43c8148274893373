"""Tokenization of item text for the trainable item encoder."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from cobra_model.data.ragged import IntArray, rank_within_groups

MAX_TOKENS = 32
MAX_FIELD_TYPES = 8  # Later fields share the last token type.
MAX_VOCABULARY_SIZE = 8192
MAX_SAMPLED_ITEMS = 200_000  # The items whose words form the vocabulary.
BATCH_SIZE = 16_384

SPECIAL_TOKENS = ["[PAD]", "[CLS]", "[RARE]"]
PAD_TOKEN_ID = 0
CLS_TOKEN_ID = 1
UNKNOWN_TOKEN_ID = 2


def train_tokenizer(text_fields: Sequence[pa.Array]) -> Tokenizer:
    """Build a vocabulary of the words that occur twice. The pretrained embedding covers the rest.

    Args:
        text_fields: One [N] string array per field.

    Returns:
        A word-level tokenizer.
    """
    tokenizer = Tokenizer(models.WordLevel(unk_token=SPECIAL_TOKENS[UNKNOWN_TOKEN_ID]))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    trainer = trainers.WordLevelTrainer(
        vocab_size=MAX_VOCABULARY_SIZE,
        min_frequency=2,
        special_tokens=SPECIAL_TOKENS,
        show_progress=False,
    )
    tokenizer.train_from_iterator(_sample_texts(text_fields), trainer)
    return tokenizer


def _sample_texts(text_fields: Sequence[pa.Array]) -> Iterator[str]:
    for field in text_fields:
        yield from field[:MAX_SAMPLED_ITEMS].to_pylist()


def tokenize_items(
    tokenizer: Tokenizer, text_fields: Sequence[pa.Array], item_count: int
) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
    """Tokenize each item's fields into one padded row, without unknown words.

    Args:
        tokenizer: A result of `train_tokenizer`.
        text_fields: One [N] string array per field.
        item_count: N, which is needed when there is no field.

    Returns:
        [N, T] token ids that start with `[CLS]`, and [N, T] token types, which number the fields
        from 1.
    """
    tokens = np.full((item_count, MAX_TOKENS), PAD_TOKEN_ID, np.int16)
    token_types = np.zeros((item_count, MAX_TOKENS), np.int8)
    tokens[:, 0] = CLS_TOKEN_ID
    if text_fields:
        for start in range(0, item_count, BATCH_SIZE):
            batch_fields = [field[start : start + BATCH_SIZE] for field in text_fields]
            rows, word_ids, field_types = _select_words(tokenizer, batch_fields)
            columns = 1 + rank_within_groups(rows)
            tokens[start + rows, columns] = word_ids
            token_types[start + rows, columns] = field_types.clip(max=MAX_FIELD_TYPES)
    max_length = (tokens != PAD_TOKEN_ID).any(0).sum()
    return tokens[:, :max_length], token_types[:, :max_length]


def _select_words(
    tokenizer: Tokenizer, text_fields: Sequence[pa.Array]
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the row, the token id and the field type of the words that fit in `MAX_TOKENS`."""
    field_words = [_encode_field(tokenizer, field) for field in text_fields]
    rows, positions, word_ids = np.hstack(field_words)
    word_counts = [words.shape[1] for words in field_words]
    field_types = np.repeat(np.arange(len(text_fields)) + 1, word_counts)
    # Fields are truncated round-robin, so that a long description cannot displace the brand.
    by_position = np.argsort(positions, kind="stable")
    fits = rank_within_groups(rows[by_position]) < MAX_TOKENS - 1
    selected = np.sort(by_position[fits])
    return rows[selected], word_ids[selected], field_types[selected]


def _encode_field(tokenizer: Tokenizer, texts: pa.Array) -> IntArray:
    """Return [3, words]: each known word's row, its position in the field and its token id."""
    distinct_texts = texts.dictionary_encode()
    encodings = tokenizer.encode_batch_fast(distinct_texts.dictionary.to_pylist())
    distinct_lists = pa.array([encoding.ids for encoding in encodings], pa.list_(pa.int64()))
    token_lists = distinct_lists.take(distinct_texts.indices)
    word_ids = token_lists.flatten().to_numpy()
    is_known = word_ids > UNKNOWN_TOKEN_ID
    rows = pc.list_parent_indices(token_lists).to_numpy()[is_known]
    return np.stack([rows, rank_within_groups(rows), word_ids[is_known]])
