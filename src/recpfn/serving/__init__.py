"""The HTTP service: its processes, its routes (http) and the journal of what it has acknowledged (journal)."""
