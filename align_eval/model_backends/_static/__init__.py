"""One vector for each word."""
