"""Saved folders, and the migrations from their earlier versions."""
