"""A trained model. The data that changes from day to day is in a `Snapshot`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import NamedTuple, Self

import pyarrow as pa
import torch
from tokenizers import Tokenizer
from torch import Tensor
from upath import UPath

from cobra_model import serialization, stored_names
from cobra_model.data.catalogue import Catalogue
from cobra_model.data.event_types import EventTypes
from cobra_model.data.histories import Histories
from cobra_model.data.item_ids import ItemIdMap
from cobra_model.items.rqvae import RqVae
from cobra_model.items.tokenization import tokenize_items
from cobra_model.migrations import migrate_model
from cobra_model.network.cobra import CobraNetwork, NetworkDimensions
from cobra_model.network.inputs import ItemInputs
from cobra_model.network.reranker import RerankerNetwork
from cobra_model.objectives import OBJECTIVE_DEFAULTS, ObjectiveDefaults, get_temperature
from cobra_model.runtime import get_device
from cobra_model.settings import ModelSettings, Objective

WHITENING_BATCH_SIZE = 16_384
RERANKER_PREFIX = "reranker."


@dataclass(frozen=True)
class FusionParameters:
    """The parameters of BeamFusion, and of its mixture with repeats.

    Attributes:
        tau: Scales the beam scores before the softmax over semantic IDs.
        psi: Scales the similarities before the softmax over the items of one ID.
        similarity_weight: The fraction of a beam's score that comes from its items'
            similarities, and not from its ID's log-probability. It is 0 in the paper.
        repeat_boost: Multiplies the odds of a repeat.
        vector_weight: Multiplies the cosine between item vectors, relative to the trend term.
        factor_weight: What a cosine of 1 between item factors adds to the trend term.
    """

    tau: float = 1.0
    psi: float = 16.0
    similarity_weight: float = 0.0
    repeat_boost: float = 1.0
    vector_weight: float = 1.0
    factor_weight: float = 0.0

    def to_stored(self) -> dict[str, float]:
        """Return the parameters by their stored names."""
        return stored_names.FUSION_PARAMETERS.to_stored(asdict(self))

    @classmethod
    def from_stored(cls, values: Mapping[str, float]) -> Self:
        """Create parameters from the result of `to_stored`.

        Args:
            values: The parameters by their stored names.

        Returns:
            The parameters.
        """
        return cls(**stored_names.FUSION_PARAMETERS.from_stored(values))


class BaselineWeights(NamedTuple):
    """A baseline's scoring rule.

    Attributes:
        count_name: The one of `COUNT_NAMES` that measures popularity.
        popularity: The weight of that count, scaled to a maximum of 1.
        item_knn: The weight of the similarity to the user's items, scaled to a maximum of 1.
        repeat: The weight of the user's own decayed count.
    """

    count_name: str = "7d"
    popularity: float = 0
    item_knn: float = 0
    repeat: float = 0


@dataclass
class Model:
    """Everything that training learns.

    Attributes:
        settings: The settings that it was trained with.
        objective: The training objective.
        network: The item encoder, the decoder and the history encoder.
        rqvae: Assigns semantic IDs.
        tokenizer: Splits item text for the item encoder.
        whitening: [embedding size, WHITENED_SIZE] projection of standardized text embeddings.
        trained_items: The items that have an ID embedding.
        repeat_rate: The fraction of target events whose item was already in the user's history.
        fusion: The parameters of BeamFusion.
        event_types: The types that it reads, and those that it predicts.
        step_count: The steps of the last full training; 0 if the network is untrained.
        baselines: The baselines by name, in descending order of their validation scores.
        reranker: The second stage, on the CPU, if there is one.
    """

    settings: ModelSettings
    objective: Objective
    network: CobraNetwork
    rqvae: RqVae
    tokenizer: Tokenizer
    whitening: Tensor
    trained_items: ItemIdMap
    repeat_rate: float
    fusion: FusionParameters
    event_types: EventTypes
    step_count: int = 0
    baselines: dict[str, BaselineWeights] = field(default_factory=dict)
    reranker: RerankerNetwork | None = None

    @property
    def defaults(self) -> ObjectiveDefaults:
        """The defaults of the model's objective."""
        return OBJECTIVE_DEFAULTS[self.objective]

    @property
    def temperature(self) -> float:
        """The temperature of the contrastive losses."""
        return get_temperature(self.settings, self.objective)

    @property
    def factor_count(self) -> int:
        """The size of the item factors; 0 if the model has no history encoder."""
        if not self.settings.network.memory:
            return 0
        return self.defaults.factor_count

    @property
    def default_tau(self) -> float:
        """The τ of the final list. A reranker's probabilities need no tuning, so theirs is 1."""
        if self.reranker is None or self.settings.retrieval.tau is not None:
            return self.fusion.tau
        return 1.0

    def prepare_histories(self, histories: Histories) -> Histories:
        """Give histories the length limit and the query time that they had in training.

        Args:
            histories: Non-empty histories.

        Returns:
            The truncated histories.
        """
        return self.defaults.prepare_histories(histories, self.network.dimensions.window)

    def build_item_inputs(self, catalogue: Catalogue) -> ItemInputs:
        """Build the item encoder's inputs.

        Args:
            catalogue: The items to encode.

        Returns:
            The inputs of every item, on the CPU.
        """
        item_count = len(catalogue.id_map)
        tokens, token_types = tokenize_items(self.tokenizer, catalogue.text_fields, item_count)
        whitened = torch.empty(item_count, self.whitening.shape[1])
        for start in range(0, item_count, WHITENING_BATCH_SIZE):
            rows = slice(start, start + WHITENING_BATCH_SIZE)
            embeddings = torch.from_numpy(catalogue.embeddings[catalogue.embedding_indices[rows]])
            whitened[rows] = self.rqvae.standardize(embeddings) @ self.whitening
        return ItemInputs(
            tokens=torch.from_numpy(tokens),
            token_types=torch.from_numpy(token_types),
            pretrained_embeddings=whitened,
            id_embedding_indices=self.get_id_embedding_indices(catalogue.id_map),
        )

    def get_id_embedding_indices(self, id_map: ItemIdMap) -> Tensor:
        """Look up items in the table of ID embeddings.

        Args:
            id_map: The items.

        Returns:
            [N] rows of the table. Row 0 is for the items that the model was not trained on.
        """
        return torch.from_numpy(self.trained_items.get_indices(id_map.ids) + 1)

    def save(self, directory: UPath) -> None:
        """Write the model's files.

        Args:
            directory: The output directory, which is created if necessary.
        """
        dimensions = self.network.dimensions._asdict()
        manifest = {
            "settings": self.settings.model_dump(),
            "objective": self.objective,
            "dimensions": stored_names.NETWORK_DIMENSIONS.to_stored(dimensions),
            "repeat_rate": self.repeat_rate,
            "fusion": self.fusion.to_stored(),
            "event_types": asdict(self.event_types),
            "step_count": self.step_count,
            "baselines": {name: weights._asdict() for name, weights in self.baselines.items()},
        }
        serialization.write_manifest(
            directory / "model.json", stored_names.MODEL_MANIFEST.to_stored(manifest)
        )
        weights = stored_names.NETWORK_WEIGHTS.to_stored(self.network.state_dict())
        weights["whitening"] = self.whitening
        if self.reranker is not None:
            weights |= self.reranker.state_dict(prefix=RERANKER_PREFIX)
        serialization.write_tensors(directory / "weights.safetensors", weights)
        self.rqvae.save(directory)
        (directory / "tokenizer.json").write_text(self.tokenizer.to_str(), encoding="utf-8")
        trained_items = pa.table({"item_id": self.trained_items.ids})
        serialization.write_parquet(directory / "trained_items.parquet", trained_items)

    @classmethod
    def load(cls, directory: UPath) -> Self:
        """Read a model that `save` wrote.

        Args:
            directory: The model's directory.

        Returns:
            The model, with its network in evaluation mode on the process's device.
        """
        stored_manifest = serialization.read_manifest(directory / "model.json")
        weights = serialization.read_tensors(directory / "weights.safetensors")
        migrate_model(stored_manifest, weights)
        manifest = stored_names.MODEL_MANIFEST.from_stored(stored_manifest)
        settings = ModelSettings.model_validate(manifest["settings"])
        dimensions = stored_names.NETWORK_DIMENSIONS.from_stored(manifest["dimensions"])
        whitening = weights.pop("whitening")
        reranker_names = [name for name in weights if name.startswith(RERANKER_PREFIX)]
        reranker_weights = {
            name.removeprefix(RERANKER_PREFIX): weights.pop(name) for name in reranker_names
        }
        baselines = manifest["baselines"]
        network = CobraNetwork(settings.network, NetworkDimensions(**dimensions))
        network.load_state_dict(stored_names.NETWORK_WEIGHTS.from_stored(weights))
        trained_items = serialization.read_parquet(directory / "trained_items.parquet")
        return cls(
            settings=settings,
            objective=manifest["objective"],
            network=network.to(get_device()).eval(),
            rqvae=RqVae.load(directory),
            tokenizer=Tokenizer.from_buffer((directory / "tokenizer.json").read_bytes()),
            whitening=whitening,
            trained_items=ItemIdMap(trained_items["item_id"]),
            repeat_rate=manifest["repeat_rate"],
            fusion=FusionParameters.from_stored(manifest["fusion"]),
            event_types=EventTypes(**manifest["event_types"]),
            step_count=manifest["step_count"],
            baselines={name: BaselineWeights(**values) for name, values in baselines.items()},
            reranker=RerankerNetwork.from_weights(reranker_weights),
        )
