"""From tables to events, items and users: the roles of columns, ids, times and cleaning."""
