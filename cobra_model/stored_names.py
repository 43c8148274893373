"""The names that format version 1 stores, where they differ from the names in the code."""

from collections.abc import Mapping


class NameMapping:
    """A two-way mapping between dotted names, such as the keys of a state dict."""

    def __init__(self, stored_prefixes: Mapping[str, str]) -> None:
        """Create the mapping.

        Args:
            stored_prefixes: The stored name of each name in the code. An entry also applies to
                the names below it, and the longest matching entry wins. A name with no entry is
                stored unchanged.
        """
        self._to_stored = dict(stored_prefixes)
        self._from_stored = {stored: name for name, stored in stored_prefixes.items()}

    def to_stored[V](self, values: Mapping[str, V]) -> dict[str, V]:
        """Rename keys for writing.

        Args:
            values: Values by their names in the code.

        Returns:
            The values by their stored names.
        """
        return {_replace_prefix(name, self._to_stored): value for name, value in values.items()}

    def from_stored[V](self, values: Mapping[str, V]) -> dict[str, V]:
        """Rename keys after reading.

        Args:
            values: Values by their stored names.

        Returns:
            The values by their names in the code.
        """
        return {_replace_prefix(name, self._from_stored): value for name, value in values.items()}


def _replace_prefix(name: str, replacements: Mapping[str, str]) -> str:
    prefix = name
    while prefix:
        if prefix in replacements:
            return replacements[prefix] + name.removeprefix(prefix)
        prefix = prefix.rpartition(".")[0]
    return name


NETWORK_WEIGHTS = NameMapping(
    {
        "code_embeddings": "codes",
        "type_embeddings": "types",
        "position_embeddings": "positions",
        "gap_embeddings": "gaps",
        "user_projection": "from_tastes",
        "item_encoder": "encoder",
        "item_encoder.attention.word_embeddings": "encoder.attention.words",
        "item_encoder.attention.position_embeddings": "encoder.attention.positions",
        "item_encoder.attention.type_embeddings": "encoder.attention.types",
        "item_encoder.pretrained_projection": "encoder.pretrained",
        "item_encoder.id_embedding": "encoder.own",
        "decoder.layers": "decoder.stack",
        "history_encoder": "memory",
        "history_encoder.feature_projection": "memory.counts",
        "history_encoder.item_projection": "memory.kind",
        "history_encoder.repeat_head": "memory.repeat",
    }
)

NETWORK_DIMENSIONS = NameMapping(
    {
        "vocabulary_size": "vocabulary",
        "trained_item_count": "trained_items",
        "level_count": "levels",
        "codebook_size": "codes",
    }
)

FUSION_PARAMETERS = NameMapping({"similarity_weight": "evidence"})

MODEL_MANIFEST = NameMapping({"dimensions": "sizes", "repeat_rate": "repeat_share"})

SNAPSHOT_MANIFEST = NameMapping({"hidden_size": "width"})

SNAPSHOT_TENSORS = NameMapping(
    {
        "semantic_ids": "ids",
        "trend_logits": "trends",
        "item_order": "layout",
        "index_vectors": "keys",
        "ivf_pq_index": "sketch",
    }
)

CHECKPOINT_TENSORS = NameMapping({"metadata": "notes"})

CHECKPOINT_METADATA = NameMapping({"loss_history": "log", "validation_ndcg": "ndcg"})
