"""Studies of the shipped networks on real logs. Each yields the rows of one table."""
