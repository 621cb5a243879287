"""The contests: the jobs that users have, each as a split of a real log and a question."""
