"""The two protocols, and what each means for the stimuli and their vectors."""

from enum import StrEnum
from typing import Literal, NoReturn

from align_eval.core._base import UsageError


class Protocol(StrEnum):
    """How words are shown to a model, and what is done to vectors before they are compared.

    `fair` treats every architecture alike, and `paper` follows the papers. Each is equal to its name as a
    string, and `Protocol(name)` gives it back.
    """

    PAPER = "paper"
    FAIR = "fair"

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise UsageError.unknown("protocol", str(value), cls)

    @property
    def lowers_case(self) -> bool:
        """Whether words are shown in lower case, as they stand in running text."""
        return self is Protocol.FAIR

    @property
    def looks_up_bare_words(self) -> bool:
        """Whether a static vector is that of the word alone, without the space that many tokenizers mark."""
        return self is Protocol.PAPER

    @property
    def keeps_last_row(self) -> bool:
        """Whether an item that is listed twice keeps only its last row, in the norms that ask for it."""
        return self is Protocol.PAPER

    @property
    def standardises(self) -> bool:
        """Whether each dimension of the vectors is standardised over the items."""
        return self is Protocol.FAIR

    @property
    def centre(self) -> Literal["standardise", "none"]:
        """The default of the option `centre`, where two models are compared."""
        return "standardise" if self.standardises else "none"


DEFAULT_PROTOCOL = Protocol.FAIR
"""Every task runs under this protocol, unless `--protocol` is given."""
