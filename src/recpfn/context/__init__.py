"""What a log says about a query."""
