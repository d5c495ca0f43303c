"""Running a loaded network: from rows of tokens to pooled vectors."""
