"""The service's routes, with their messages, access control, metrics and console."""
