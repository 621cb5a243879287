"""The routes of `recpfn serve`, by the right that they take."""
