"""A checkpoint is a folder: a versioned config.json beside model.safetensors."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from recpfn.errors import DataError
from recpfn.files import atomic_path, read_manifest
from recpfn.networks.evidence import EvidenceConfig, EvidenceNetwork
from recpfn.networks.transformer import Transformer, TransformerConfig

FORMAT, VERSION = "recpfn-checkpoint", 1
SHIPPED = Path(__file__).parent / "weights"

Network = EvidenceNetwork | Transformer


def build_network(config: EvidenceConfig | TransformerConfig) -> Network:
    return EvidenceNetwork(config) if isinstance(config, EvidenceConfig) else Transformer(config)


def save_checkpoint(network: Network, folder: Path, pretraining: dict[str, Any]) -> None:
    """Transformers are stored in float16, which halves them; the evidence network is small enough as it is."""
    folder.mkdir(parents=True, exist_ok=True)
    dtype = torch.float16 if isinstance(network, Transformer) else torch.float32
    weights = {name: value.to("cpu", dtype).contiguous() for name, value in network.state_dict().items()}
    with atomic_path(folder / "model.safetensors") as path:
        path.write_bytes(save(weights))  # save_file would make it readable by its owner alone
    config = {"format": FORMAT, "version": VERSION, "network": network.config.model_dump(), "pretraining": pretraining}
    with atomic_path(folder / "config.json") as path:
        path.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def load_checkpoint(folder: Path) -> tuple[Network, dict[str, Any]]:
    """The network, frozen and ready to answer, and the record of its pretraining."""
    stored = read_manifest(folder / "config.json", FORMAT, VERSION)
    values = stored.get("network", {})
    kind = EvidenceConfig if values.get("kind") == "evidence" else TransformerConfig
    with torch.random.fork_rng([]):  # the caller's random stream is not ours to advance
        network = build_network(kind.parse(values, str(folder / "config.json")))
    try:
        network.load_state_dict(load_file(folder / "model.safetensors"))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise DataError(f"{folder / 'model.safetensors'} is missing or damaged: {error}") from error
    return network.eval().requires_grad_(False), stored.get("pretraining", {})
