import json

import pytest

from align_eval.core import DEFAULT_PROTOCOL, Norms, Protocol, Readout, UsageError


def test_a_protocol_is_its_name_to_plugins_and_in_files():
    assert DEFAULT_PROTOCOL == "fair"
    assert json.dumps({Protocol.PAPER: f"{Protocol.FAIR}"}) == '{"paper": "fair"}'
    assert Readout.static("paper") == Readout.static(Protocol.PAPER) == Readout("{word}")
    assert Readout.static("fair") == Readout(" {word}")


def test_a_mistyped_protocol_is_refused():
    with pytest.raises(UsageError, match=r"Unknown protocol 'fare'\. Did you mean fair"):
        Norms(["a", "b", "c"], ["x", "x", "y"]).under("fare", None)
