"""The models of RecTools and RecBole. Each package has a virtual environment of its own, since both need NumPy 1."""
