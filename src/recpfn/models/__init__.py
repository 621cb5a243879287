"""The models: each with its network, scorer and weights."""
