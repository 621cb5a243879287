"""Working out what each column of a table is, from a sample of its values and from its name.

`log.infer_roles` is the entry point for a log, and `catalogue.infer_catalogue_roles` does the same for a catalogue.
"""
