"""Tasks that read a user's own file."""
