"""RecTools' models. They run in a virtual environment of their own, because RecTools needs NumPy 1."""
