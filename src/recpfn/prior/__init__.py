"""Synthetic worlds to pretrain on."""
