"""The figures that records allow."""
