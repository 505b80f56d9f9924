"""Experiments on scratch copies: the paper's, and the privacy audit."""
