"""Whether a plugin's backend, metric or task keeps its contract."""
