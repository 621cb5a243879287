"""Plumbing for Numba, threads and devices that knows nothing of recommending."""
