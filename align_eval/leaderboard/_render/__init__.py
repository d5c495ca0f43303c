"""Tables as text and as a page."""
