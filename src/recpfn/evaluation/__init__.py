"""Splits, metrics and reports: how well the models do on a log."""
