"""The paper's multi-task network, or any other that is written as a JAX function."""
