"""Fitting: `fit`, the samplers and the convergence checks."""
