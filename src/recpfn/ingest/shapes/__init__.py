"""Tables that do not have one event to a row, and how each is turned into one that has."""
