"""Finding and fetching a checkpoint. Nothing here loads weights."""
