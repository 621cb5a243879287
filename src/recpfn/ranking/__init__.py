"""One scorer per model, and the filters and top-k that they share."""
