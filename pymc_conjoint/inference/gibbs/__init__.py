"""The structured sampler, which docs/sampler.md describes move by move."""
