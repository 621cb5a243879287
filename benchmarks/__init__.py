"""The measurements behind docs/benchmarks.md. Run each from the repository's root with `python -m`."""
