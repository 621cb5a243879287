"""Which weights of the next-event network read which features, so that a stage can add a feature group to it."""

from collections.abc import Collection, Hashable

import numpy as np

from recpfn.model.config import EvidenceConfig
from recpfn.model.next_event.network import CONTEXT_LAYER, PRECISION_LOGIT

Weights = dict[str, np.ndarray]


def with_other_inputs(weights: Weights, old: EvidenceConfig, new: EvidenceConfig) -> Weights:
    """Return the weights of a network that reads other features. Those that are new to it get zeros."""
    changed = dict(weights)
    old_inputs = _inputs_by_weight(old)
    for name, inputs in _inputs_by_weight(new).items():
        is_shared = np.array([key in old_inputs[name] for key in inputs])
        old_places = [old_inputs[name].index(key) for key in inputs if key in old_inputs[name]]
        changed[name] = np.zeros((*weights[name].shape[:-1], len(inputs)), np.float32)
        changed[name][..., is_shared] = weights[name][..., old_places]
    return changed


def masks_of_groups(config: EvidenceConfig, groups: Collection[str]) -> dict[str, np.ndarray]:
    """Mark, along the last axis of each weight that reads features, the inputs that are of these groups."""
    others = _inputs_by_weight(config.without_groups(groups))
    return {
        name: np.array([key not in others[name] for key in inputs])
        for name, inputs in _inputs_by_weight(config).items()
    }


def _inputs_by_weight(config: EvidenceConfig) -> dict[str, list[Hashable]]:
    """Return a key for each input along the last axis of each weight that reads features."""
    features: list[Hashable] = [(feature.name, feature.place) for feature in config.plan.features]
    mean_features = [("mean", feature) for feature in features]
    readout = [*range(config.hidden + config.learned), *features]
    return {
        "readout": readout,
        PRECISION_LOGIT: readout,
        "first.weight": features,
        "situation.0.weight": [*config.query_features, *range(config.context)],
        f"{CONTEXT_LAYER}.weight": [*features, *mean_features, *config.query_features],
    }
