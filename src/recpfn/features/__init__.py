"""What is known of a candidate: one module for each named group, and the gathering that runs them."""
