"""Groups of sentences that hold one property fixed."""
