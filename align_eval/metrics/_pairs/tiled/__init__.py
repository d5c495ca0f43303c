"""Ranked distances a tile at a time, for samples whose matrix is too large to keep.

The survey learns how to turn one matrix's distances into ranks and reaches. The sweep computes them again, a tile
of every matrix at once, and adds up the metrics' sums. docs/scale.md states how exact that is.
"""
