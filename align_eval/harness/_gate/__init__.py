"""The regression gate, `compare`."""
