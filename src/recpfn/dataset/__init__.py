"""What users gave, as integers, and the one function that changes it."""
