"""The model's settings. `None` means that the value is derived from the data."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

# `text_model: "column:NAME"` reads precomputed embeddings from the catalogue's column NAME.
EMBEDDING_COLUMN_PREFIX = "column:"
# `text_model: "dense:NAME"` applies the Dense layer of the encoder NAME after pooling.
DENSE_LAYER_PREFIX = "dense:"
# The `text_model` of a log without a catalogue, whose embeddings are computed from its events.
BEHAVIOUR_EMBEDDINGS = "events:"

Objective = Literal["next_item", "next_day"]
Seen = Literal["auto", "exclude", "allow"]
Preset = Literal["default", "paper", "without_id", "without_dense", "without_beamfusion", "sasrec"]


class Settings(BaseModel):
    """Base class of immutable settings that reject unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class IdSettings(Settings):
    """Settings of the semantic IDs and of the RQ-VAE that assigns them."""

    levels: int | None = Field(
        None,
        ge=0,
        le=6,
        description="The number of codes in a semantic ID; 0 disables semantic IDs. "
        "The default is 1 for up to 250,000 items, and 2 for more.",
    )
    codes: int | None = Field(
        None,
        ge=1,
        le=1024,
        description="The codebook size of each level. "
        "The default is 32, or one code per 16 distinct item texts if that is fewer.",
    )
    steps: int = Field(400, ge=1, description="The number of training steps of the RQ-VAE.")


class NetworkSettings(Settings):
    """Settings of the network's architecture."""

    width: int = Field(
        128,
        ge=8,
        description="The size of item vectors and of the decoder's hidden state. "
        "It must be a multiple of `heads`.",
    )
    layers: int = Field(2, ge=1, description="The number of decoder layers.")
    heads: int = Field(4, ge=1, description="The number of attention heads.")
    window: int | None = Field(
        None,
        ge=1,
        description="The number of most recent items that the decoder reads. "
        "The default is between 4 and 32, and depends on the lengths of the histories.",
    )
    item_inputs: tuple[Literal["tokens", "pretrained", "own"], ...] = Field(
        ("tokens", "pretrained", "own"),
        min_length=1,
        description="The inputs of an item's vector: `tokens` is the words of its text, "
        "`pretrained` is its pretrained text embedding, and `own` is a learned embedding per item.",
    )
    dense: bool = Field(
        True,
        description="If true, the decoder reads and predicts dense item vectors as well as "
        "semantic IDs.",
    )
    recency: bool = Field(
        True,
        description="If true, attention favours recent items, and the decoder reads the time "
        "between events.",
    )
    memory: bool = Field(
        True,
        description="If true, the model also uses the history beyond the decoder's window, for a "
        "user embedding, repeat probabilities and co-occurrence scores. It requires `dense`.",
    )
    trends: bool = Field(
        True,
        description="If true, an item's score has a learned term for its recent event counts. "
        "It requires `dense`.",
    )
    dropout: float = Field(
        0.2,
        ge=0,
        le=0.6,
        description="The dropout rate inside the decoder's layers. "
        "The rate on the decoder's inputs is 1.5 times this value.",
    )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.width % self.heads != 0:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if not self.dense and (self.memory or self.trends):
            raise ValueError(
                f"memory ({self.memory}) and trends ({self.trends}) must be false "
                "when dense is false"
            )
        return self


class TrainingSettings(Settings):
    """Settings of the losses and of the optimizer."""

    objective: Objective | None = Field(
        None,
        description="The model learns to predict either the next item or the items of the user's "
        "next active day. The default is `next_day` under the daily split, and `next_item` under "
        "leave-one-out.",
    )
    steps: int | None = Field(
        None,
        ge=1,
        description="The number of training steps. "
        "By default it follows from `epochs`, within 600 to 50,000, and the daily split stops "
        "earlier if the validation loss stops falling.",
    )
    epochs: float | None = Field(
        None,
        gt=0,
        description="The passes over the training examples from which the default `steps` follows. "
        "The default is 8 for `next_item`, and at most 3 for `next_day`.",
    )
    learning_rate: float = Field(3e-3, gt=0, description="The peak learning rate of AdamW.")
    temperature: float | None = Field(
        None,
        gt=0,
        description="The contrastive losses divide cosine similarities by this value. "
        "The default is 0.06 for `next_item`, and 0.15 for `next_day`.",
    )
    negatives: int = Field(
        2048,
        ge=0,
        description="The number of uniformly sampled negative items per step. "
        "With 0, the loss uses in-batch negatives only, as in the paper.",
    )
    early_vector: bool = Field(
        True,
        description="If true, the model predicts a second item vector before it has generated "
        "the semantic ID.",
    )


class RetrievalSettings(Settings):
    """Settings of beam search and of BeamFusion."""

    beams: int | None = Field(
        None,
        ge=1,
        description="The number of semantic IDs that are searched for each user. "
        "The default depends on the shard sizes and on the number of items requested.",
    )
    tau: float | None = Field(
        None,
        ge=0,
        description="BeamFusion's τ scales the scores of semantic IDs, so a lower value draws on "
        "more IDs. By default it is tuned on validation data.",
    )
    psi: float | None = Field(
        None,
        gt=0,
        description="BeamFusion's ψ scales the similarities within a semantic ID, so a higher "
        "value favours each ID's best items. By default it is tuned on validation data.",
    )


class ModelSettings(Settings):
    """All settings of a model: the `model` section of a config."""

    text_model: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2",
        description="The pretrained text encoder, as a Hugging Face model name or a directory. "
        "The prefix `dense:` adds the encoder's Dense layer after pooling.",
    )
    ids: IdSettings = IdSettings()
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()
    retrieval: RetrievalSettings = RetrievalSettings()
    reranker: bool = Field(
        True,
        description="If true, a second stage ranks COBRA's candidates together with the user's "
        "own, co-visited and trending items.",
    )

    @model_validator(mode="after")
    def _check_has_output(self) -> Self:
        if self.ids.levels == 0 and not self.network.dense:
            raise ValueError(
                "ids.levels is 0 and network.dense is false, but a model needs semantic IDs, "
                "dense vectors or both"
            )
        return self


_NO_EXTENSIONS = {"recency": False, "memory": False, "trends": False}

PRESETS: dict[Preset, dict[str, Any]] = {
    "default": {},
    "paper": {
        "text_model": "dense:sentence-transformers/sentence-t5-base",
        "ids": {"levels": 3, "codes": 32},
        "network": {**_NO_EXTENSIONS, "item_inputs": ["tokens"], "dropout": 0.1},
        "training": {
            "objective": "next_item",
            "temperature": 0.07,
            "epochs": 20,
            "negatives": 0,
            "early_vector": False,
        },
        "retrieval": {"beams": 20, "tau": 0.9, "psi": 16.0},
        "reranker": False,
    },
    "without_id": {"ids": {"levels": 0}, "reranker": False},
    "without_dense": {
        "ids": {"levels": 3, "codes": 256},
        "network": {"dense": False, "memory": False, "trends": False},
        "training": {"early_vector": False},
        "reranker": False,
    },
    "without_beamfusion": {"retrieval": {"beams": 1}, "reranker": False},
    "sasrec": {
        "ids": {"levels": 0},
        "network": {**_NO_EXTENSIONS, "item_inputs": ["own"]},
        "training": {"objective": "next_item"},
        "reranker": False,
    },
}

# Behaviour embeddings already contain the targets, so the item encoder must not read them.
WITHOUT_CATALOGUE: dict[str, Any] = {
    "text_model": BEHAVIOUR_EMBEDDINGS,
    "network": {"item_inputs": ["own"]},
}
