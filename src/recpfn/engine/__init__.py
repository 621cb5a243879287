"""The request, and the snapshot that answers it."""
