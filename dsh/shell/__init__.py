"""The interpreter, expansion, builtins, the static check and `.denv` files."""
