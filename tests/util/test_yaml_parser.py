"""The dialect of YAML that specs and studies are written in."""

import pytest

from fedcore import UserError
from fedcore.util.yaml_parser import parse_yaml


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[yes, no, on, Off]", [True, False, True, False]),
        ("{label: y, client: N}", {"label": "y", "client": "N"}),
        ("[1e-3, .5e3, 1_000, 1e]", [0.001, 500.0, 1000, "1e"]),
        ("[&a {k: 1, m: 1}, {<<: *a, k: 2}]", [{"k": 1, "m": 1}, {"k": 2, "m": 1}]),
        # The last mapping is built before the deeper one that it merges.
        ("[[&a {<<: {k: 1}, k: 2}], {<<: *a}]", [[{"k": 2}], {"k": 2}]),
        ("", None),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_values(text, expected, encoding):
    assert repr(parse_yaml(text.encode(encoding))) == repr(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a: &a {k: 1}\nb: {<<: *a, j: 2, j: 3}", "line 2: the key 'j' is repeated; fix the YAML"),
        (b"a:\n\tb: 1", "line 2: .*use spaces, not tabs"),
        ("a: 1\nb:\u00a02\nc: 3".encode(), "a no-break one"),
        ("a: é!".encode("cp1252"), "save it as UTF-8"),
        (b"a: !!python/name:os.getcwd", "line 1: could not determine a constructor"),
    ],
)
def test_errors(content, message):
    with pytest.raises(UserError, match=message):
        parse_yaml(content)
