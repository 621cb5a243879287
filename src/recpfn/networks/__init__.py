"""The two networks and their checkpoints."""
