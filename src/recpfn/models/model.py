"""From a model's name, or a checkpoint folder, to its scorer."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeInt

from recpfn.data.encoder import DEFAULT_ENCODER, encode
from recpfn.devices import choose_device
from recpfn.errors import DataError
from recpfn.networks.checkpoint import SHIPPED, Checkpoint
from recpfn.networks.compiled import CompiledNetwork
from recpfn.networks.config import EvidenceConfig, TransformerConfig
from recpfn.ranking.baselines import BASELINES
from recpfn.ranking.evidence import EvidenceOptions, EvidenceScorer
from recpfn.ranking.scorer import Scorer
from recpfn.settings import Settings

NETWORKS = ("evidence", "transformer")


class ModelSettings(Settings):
    model: str
    encoder: str | None
    calibrate: bool
    seed: NonNegativeInt
    model_options: dict[str, Any]


@dataclass(frozen=True)
class Model:
    settings: ModelSettings
    device: str
    checkpoint: Checkpoint | None = None

    @classmethod
    def open(cls, settings: ModelSettings, device: str, folder: Path | None = None) -> Self:
        name, device = settings.model, device if device in ("auto", "cpu") else str(choose_device(device))
        if folder is None and name not in BASELINES:
            folder = SHIPPED / name if name in NETWORKS else Path(name)
            if not folder.is_dir():
                names = ", ".join([*NETWORKS, *BASELINES])
                raise DataError(f"There is no model {name!r}. Name a checkpoint folder or one of {names}.")
        model = cls(settings, device, None if folder is None else Checkpoint.read(folder))
        model.new_scorer()  # faulty options are refused now, not after the log has been read
        return model

    @property
    def encoder(self) -> str:
        config = self.checkpoint and self.checkpoint.config
        return self.settings.encoder or (config.encoder if isinstance(config, TransformerConfig) else DEFAULT_ENCODER)

    def encode(self, titles: list[str]) -> np.ndarray:
        """The transformer's whitening draws on the faintest axes, which bfloat16 would reshuffle."""
        exact = self.checkpoint is not None and isinstance(self.checkpoint.config, TransformerConfig)
        return encode(titles, self.encoder, self.device, exact=exact)

    def new_scorer(self) -> Scorer:
        settings = self.settings
        given = settings.model_options, "model_options"
        if self.checkpoint is None:
            baseline = BASELINES[settings.model]
            return baseline(baseline.Options.parse(*given))
        if isinstance(self._network, CompiledNetwork):
            return EvidenceScorer(self._network, EvidenceOptions.parse(*given), settings.seed, settings.calibrate)
        from recpfn.ranking.transformer import TransformerOptions, TransformerScorer  # this alone needs PyTorch

        options = TransformerOptions.parse(*given)
        return TransformerScorer(self._network, options, choose_device(self.device), settings.seed)

    @cached_property
    def _network(self) -> Any:
        assert self.checkpoint is not None
        config, weights = self.checkpoint.config, self.checkpoint.weights
        return CompiledNetwork(config, weights) if isinstance(config, EvidenceConfig) else self.checkpoint.network()
