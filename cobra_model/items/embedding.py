"""Text embeddings from a pretrained encoder."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from cobra_model.data.ragged import FloatArray
from cobra_model.items.pretrained import load_dense_layer, load_pretrained
from cobra_model.items.quantization import quantize_linear_layers, supports_int8_matmul
from cobra_model.runtime import ProgressCallback, get_device, ignore_progress
from cobra_model.settings import DENSE_LAYER_PREFIX

MAX_TOKENS = 256
TOKENS_PER_BATCH = {"cpu": 768, "cuda": 32_768}  # On a CPU, a batch should fit in the cache.
TEXTS_PER_CHUNK = 4096  # A chunk's embeddings do not depend on the other chunks.
MIN_TEXTS_FOR_INT8 = 512  # For fewer texts, quantization costs more time than it saves.
INT8_SAMPLE_SIZE = 16
MIN_COSINE = 0.993


def embed_texts(
    texts: Sequence[str], text_model: str, progress: ProgressCallback = ignore_progress
) -> FloatArray:
    """Embed texts by mean pooling.

    Args:
        texts: At least one text.
        text_model: A Hugging Face model name or a directory.
        progress: Called after each chunk with the number of texts embedded and the total.

    Returns:
        One unit vector per text.

    Raises:
        ModelError: If `text_model` is not a text encoder.
        TransientError: If the model hub is unavailable.
    """
    chunks = []
    for start in range(0, len(texts), TEXTS_PER_CHUNK):
        chunk = load_text_encoder(text_model).embed(texts[start : start + TEXTS_PER_CHUNK])
        chunks.append(chunk)
        progress(start + len(chunk), len(texts))
    return np.concatenate(chunks)


class TextEncoder:
    """A pretrained tokenizer and Transformer."""

    def __init__(self, text_model: str) -> None:
        """Load the encoder onto the process's device.

        Args:
            text_model: A Hugging Face model name or a directory.
        """
        name = text_model.removeprefix(DENSE_LAYER_PREFIX)
        self.tokenizer, self.fp32_model = load_pretrained(name)
        self.device = get_device()
        self.dense_layer = nn.Identity() if name == text_model else load_dense_layer(name)
        self.fp32_model.to(self.device).eval()

    @cached_property
    def int8_model(self) -> nn.Module:
        """The quantized copy of `fp32_model`."""
        return quantize_linear_layers(self.fp32_model)

    def embed(self, texts: Sequence[str]) -> FloatArray:
        """Embed one chunk, in int8 where that is both faster and accurate.

        Args:
            texts: The chunk.

        Returns:
            One unit vector per text.
        """
        encoding = self.tokenizer(list(texts), truncation=True, max_length=MAX_TOKENS)
        token_ids = encoding["input_ids"]
        is_int8_faster = len(texts) >= MIN_TEXTS_FOR_INT8 and supports_int8_matmul(self.device)
        if is_int8_faster and self._is_int8_accurate(token_ids):
            return self._embed_tokens(self.int8_model, token_ids)
        return self._embed_tokens(self.fp32_model, token_ids)

    def _is_int8_accurate(self, token_ids: list[list[int]]) -> bool:
        """Check that each sampled int8 embedding has cosine >= `MIN_COSINE` to its fp32 value."""
        sample = token_ids[:: len(token_ids) // INT8_SAMPLE_SIZE]
        fp32_embeddings = self._embed_tokens(self.fp32_model, sample)
        int8_embeddings = self._embed_tokens(self.int8_model, sample)
        return bool(np.vecdot(fp32_embeddings, int8_embeddings).min() >= MIN_COSINE)

    @torch.inference_mode()
    def _embed_tokens(self, model: nn.Module, token_ids: list[list[int]]) -> FloatArray:
        means = torch.empty(len(token_ids), self.fp32_model.config.hidden_size)
        # Sorting by length minimizes padding.
        remaining = np.argsort([-len(tokens) for tokens in token_ids], kind="stable")
        while len(remaining) > 0:
            batch_size = TOKENS_PER_BATCH[self.device.type] // len(token_ids[remaining[0]])
            batch_indices, remaining = np.split(remaining, [batch_size])
            rows = [torch.tensor(token_ids[index]) for index in batch_indices]
            padded = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
            padded = padded.to(self.device)
            attention_mask = padded >= 0
            input_ids = padded.where(attention_mask, self.tokenizer.pad_token_id or 0)
            states = model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
            sums = (states * attention_mask[..., None]).sum(1)
            batch_means = sums / attention_mask.sum(1, keepdim=True)
            means[torch.from_numpy(batch_indices)] = batch_means.cpu()
        return F.normalize(self.dense_layer(means)).numpy()


@lru_cache(maxsize=1)
def load_text_encoder(text_model: str) -> TextEncoder:
    """Load a text encoder, or return it if it was the last one loaded.

    Args:
        text_model: A Hugging Face model name or a directory.

    Returns:
        The encoder.
    """
    return TextEncoder(text_model)
