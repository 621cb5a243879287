"""The HTTP service, and the batch job on Ray."""
