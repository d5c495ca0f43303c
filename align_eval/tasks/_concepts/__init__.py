"""Words in categories."""
