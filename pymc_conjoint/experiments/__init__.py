"""Planning a study: simulated answers."""
