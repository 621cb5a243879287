"""Work in parts: the fit of any size and batch scoring, on this machine or on Ray."""
