"""BeamFusion: one probability per item, from its ID's beam score and its own similarity."""

import torch
from torch import Tensor

from cobra_model.model import FusionParameters
from cobra_model.network.layers import MASKED_LOGIT


def apply_beam_fusion(
    id_log_probs: Tensor, similarities: Tensor, parameters: FusionParameters
) -> Tensor:
    """Multiply softmax(tau * beam score) over beams by softmax(psi * similarity) within a beam.

    In the paper, the beam score is the ID's log-probability. Here it is interpolated with the
    log-sum-exp of the beam's items, because the code heads see neither trends nor single items.

    Args:
        id_log_probs: [Q, M] the log-probability of each beam's ID.
        similarities: [Q, M, B] similarities, or `MASKED_LOGIT` for no item.
        parameters: `tau`, `psi` and `similarity_weight`.

    Returns:
        [Q, M, B] probabilities. They sum to 1 for a query that has any item.
    """
    item_logits = parameters.psi * similarities
    item_probs = item_logits.softmax(2)
    max_logits = item_logits.amax(2)
    log_normalizers = max_logits - item_probs.amax(2).log()  # Log-sum-exp with no second exp.
    beam_scores = torch.lerp(id_log_probs, log_normalizers, parameters.similarity_weight)
    is_empty_beam = max_logits <= parameters.psi * MASKED_LOGIT / 2
    beam_logits = (parameters.tau * beam_scores).masked_fill(is_empty_beam, -torch.inf)
    return item_probs * beam_logits.softmax(1).nan_to_num()[..., None]
