"""The backends that run on transformers. `backends` is the way in, and imports torch only to encode."""
