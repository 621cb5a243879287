"""The pointwise networks, which score one pair or one item at a time: customers, relations and trends."""
