"""From a formula and a long table to checked, coded arrays."""
