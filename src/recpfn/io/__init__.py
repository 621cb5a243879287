"""Bytes to tables and back. It knows formats, and nothing of recommending."""
