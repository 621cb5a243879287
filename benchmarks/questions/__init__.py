"""Each question of a shop, on a real log, beside the rule that it replaces."""
