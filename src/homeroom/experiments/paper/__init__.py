"""The figures, tables and claims of the paper that the method comes from."""
