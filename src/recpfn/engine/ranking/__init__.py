"""From a model's scores to lists that obey the rules."""
