"""Speed and scale, by the clock on the wall."""
