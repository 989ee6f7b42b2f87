"""`.denv` files: variables saved as the recipes that make them."""
