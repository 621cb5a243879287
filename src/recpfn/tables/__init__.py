"""What is derived from a log for several retrievers and feature groups to share."""
