"""The default model: a network that weighs the evidence for each candidate."""
