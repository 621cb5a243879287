"""A checkpoint is a folder: a versioned config.json beside model.safetensors. Reading one does not import PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from recpfn.errors import DataError, needing_extra
from recpfn.io.files import atomic_path, read_manifest
from recpfn.model.config import EvidenceConfig
from recpfn.model.migration import migrate_config, migrate_weights
from recpfn.paper.config import TransformerConfig

if TYPE_CHECKING:
    from recpfn.model.parameters import EvidenceNetwork
    from recpfn.paper.network import Transformer

FORMAT = "recpfn-checkpoint"
VERSION = 5  # which may hold a transformer's tied matrices
WEIGHT_FOLDERS = [Path(__file__).parents[1] / package / "weights" for package in ("model", "paper")]
SHIPPED = {path.name: path for folder in WEIGHT_FOLDERS for path in sorted(folder.glob("*"))}

Network: TypeAlias = "EvidenceNetwork | Transformer"


@dataclass(frozen=True)
class Checkpoint:
    config: EvidenceConfig | TransformerConfig
    weights: dict[str, np.ndarray]
    pretraining: dict[str, Any]
    is_migrated: bool = False  # from an earlier layout, so that an adaptation which was saved with it may not fit
    version: int = VERSION  # of the format in which it was read

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = read_manifest(folder / "config.json", FORMAT, VERSION)
        values = stored.get("network", {})
        kind = EvidenceConfig if values.get("kind") == "evidence" else TransformerConfig
        needs_migration = kind is EvidenceConfig and stored["version"] < 4
        config = kind.parse(migrate_config(values) if needs_migration else values, str(folder / "config.json"))
        try:
            weights = load_file(folder / "model.safetensors")
        except (OSError, SafetensorError) as error:
            raise DataError(f"{folder / 'model.safetensors'} is missing or damaged: {error}") from error
        if needs_migration:
            weights = migrate_weights(weights)
        if isinstance(config, EvidenceConfig):
            from recpfn.model.shapes import weight_shapes

            weights = {name: value.astype(np.float32) for name, value in weights.items()}
            shapes = {name: value.shape for name, value in weights.items()}
            if differing := shapes.items() ^ weight_shapes(config).items():
                raise DataError(f"{folder / 'model.safetensors'} does not fit its config.json: {min(differing)[0]}.")
        return cls(config, weights, stored.get("pretraining", {}), needs_migration, stored["version"])

    def has_weights_of(self, other: Self) -> bool:
        """Tell whether both hold the very same weights."""
        if self.weights.keys() != other.weights.keys():
            return False
        return all(np.array_equal(value, other.weights[name]) for name, value in self.weights.items())

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with atomic_path(folder / "model.safetensors") as path:
            path.write_bytes(save(self.weights))  # save_file would make it readable by its owner alone
        record = {"network": self.config.model_dump(), "pretraining": self.pretraining}
        with atomic_path(folder / "config.json") as path:
            path.write_text(json.dumps({"format": FORMAT, "version": VERSION} | record, indent=2) + "\n", "utf-8")

    def network(self) -> Network:
        """Return the network in PyTorch, frozen and ready to answer."""
        with needing_extra("torch"):
            import torch

        from recpfn.paper.tied import build_for

        config = self.config
        with torch.random.fork_rng([]):  # the caller's random stream is not ours to advance
            network = build_network(config) if isinstance(config, EvidenceConfig) else build_for(config, self.weights)
        try:
            network.load_state_dict({name: torch.from_numpy(value) for name, value in self.weights.items()})
        except RuntimeError as error:
            raise DataError(f"The checkpoint's model.safetensors does not fit its config.json: {error}") from error
        return network.eval().requires_grad_(False)


def build_network(config: EvidenceConfig | TransformerConfig) -> Network:
    """Return a network of this shape in PyTorch, with random weights."""
    if isinstance(config, EvidenceConfig):
        from recpfn.model.parameters import EvidenceNetwork

        return EvidenceNetwork(config)
    from recpfn.paper.network import Transformer

    return Transformer(config)


def save_checkpoint(network: Network, folder: Path, pretraining: dict[str, Any]) -> None:
    """Write a checkpoint. A transformer is stored in float16, which halves it."""
    dtype = np.float16 if isinstance(network.config, TransformerConfig) else np.float32
    weights = {name: value.cpu().numpy().astype(dtype, order="C") for name, value in network.state_dict().items()}
    Checkpoint(network.config, weights, pretraining).write(folder)
