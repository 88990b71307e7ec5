"""Distributions, the hierarchy and its priors: the PyMC graph code."""
