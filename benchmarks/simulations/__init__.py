"""Simulated visitors, for what no log can show: experiments and exploration."""
