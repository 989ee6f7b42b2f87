"""The turn loop, its tools and the model providers."""
