"""Gaussian mixtures of the normal rows, and a Gaussian of the known incidents."""
