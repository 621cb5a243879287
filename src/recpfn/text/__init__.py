"""From item titles to vectors."""
