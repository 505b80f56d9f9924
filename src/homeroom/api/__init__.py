"""The verbs. Each module imports only what its verbs need, so that scoring never loads JAX."""
