"""Why an item was suggested: for the shop's staff in counts and sequences, and for its customers in a sentence."""
