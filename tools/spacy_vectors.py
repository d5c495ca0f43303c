"""Saves a spaCy pipeline's word vectors in word2vec's binary format, as the published board reads them.

python tools/spacy_vectors.py en_core_web_lg en_core_web_lg.bin
"""

import sys
from pathlib import Path

import spacy

if __name__ == "__main__":
    pipeline, path = sys.argv[1:]
    vocabulary = spacy.load(pipeline).vocab
    vectors = {vocabulary.strings[key]: vector for key, vector in vocabulary.vectors.items()}
    words = [word for word in vectors if word.split() == [word]]
    with Path(path).open("wb") as file:
        file.write(f"{len(words)} {vocabulary.vectors_length}\n".encode())
        file.writelines(f"{word} ".encode() + vectors[word].astype("<f4").tobytes() for word in words)
