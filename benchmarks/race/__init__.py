"""The race against trained models."""
