"""Makes new stimuli, for `align-eval stimuli`."""
