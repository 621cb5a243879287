"""Saved folders, checkpoints, and the migrations from their earlier versions."""
