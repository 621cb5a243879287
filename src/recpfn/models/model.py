"""From a model's name, or a checkpoint folder, to its scorer."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeInt

from recpfn._native.devices import choose_device
from recpfn.data.encoder import DEFAULT_ENCODER, Encoder
from recpfn.errors import DataError
from recpfn.models.baselines.scorers import BASELINES
from recpfn.models.evidence.config import EvidenceConfig
from recpfn.models.evidence.scorer import EvidenceOptions, EvidenceScorer
from recpfn.models.scorer import Scorer
from recpfn.models.transformer.config import TransformerConfig
from recpfn.persistence.checkpoint import SHIPPED, Checkpoint
from recpfn.settings import Settings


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
    checkpoint: Checkpoint | None
    encoder: Encoder

    @classmethod
    def open(
        cls, settings: ModelSettings, device: str, folder: Path | None = None, encoder: Encoder | None = None
    ) -> Self:
        name, device = settings.model, device if device in ("auto", "cpu") else str(choose_device(device))
        if folder is None and name not in BASELINES:
            folder = SHIPPED.get(name, Path(name))
            if not folder.is_dir():
                names = ", ".join([*SHIPPED, *BASELINES])
                raise DataError(f"There is no model {name!r}. Name a checkpoint folder or one of {names}.")
        checkpoint = None if folder is None else Checkpoint.read(folder)
        encoder = encoder or Encoder.named(
            settings.encoder or (checkpoint.config.encoder if checkpoint else DEFAULT_ENCODER)
        )
        model = cls(settings, device, checkpoint, encoder)
        model.new_scorer()  # faulty options are refused now, not after the log has been read
        return model

    def moved_to(self, name: str) -> "Model":
        """With the same settings, but for options that belong to another kind of model."""
        settings, named = (
            self.settings.model_copy(update={"model": name}),
            self.encoder if self.settings.encoder else None,
        )
        plain = Model.open(settings.model_copy(update={"model_options": {}}), self.device, encoder=named)
        return replace(plain, settings=settings) if type(plain.new_scorer()) is type(self.new_scorer()) else plain

    def encode(self, titles: list[str]) -> np.ndarray:
        """The transformer's whitening draws on the faintest axes, which bfloat16 would reshuffle."""
        exact = self.checkpoint is not None and isinstance(self.checkpoint.config, TransformerConfig)
        return self.encoder.encode(titles, self.device, exact=exact)

    def new_scorer(self) -> Scorer:
        settings = self.settings
        given = settings.model_options, "model_options"
        if self.checkpoint is None:
            baseline = BASELINES[settings.model]
            return baseline(baseline.Options.parse(*given))
        if isinstance(config := self.checkpoint.config, EvidenceConfig):
            weights = self.checkpoint.weights
            return EvidenceScorer(config, weights, EvidenceOptions.parse(*given), settings.seed, settings.calibrate)
        network = self._network  # first, since it says so if PyTorch is lacking
        from recpfn.models.transformer.scorer import TransformerOptions, TransformerScorer

        options = TransformerOptions.parse(*given)
        return TransformerScorer(network, options, choose_device(self.device), settings.seed)

    @cached_property
    def _network(self) -> Any:
        assert self.checkpoint is not None
        return self.checkpoint.network()
