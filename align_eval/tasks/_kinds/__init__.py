"""The kinds of data that a task can load: norms, sentences, ratings, triplets and responses.

Each has a public class, which holds the rows as a task loads them. Its `under` applies the protocol and
`--limit`, and gives the private class that the harness scores. `align_eval.core` exports the public ones.
"""
