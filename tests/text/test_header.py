import pytest

from soundproof.text.lean import Header, Import, parse_name, split_header


@pytest.mark.parametrize(
    ("header", "rest", "names"),
    [
        ("", "theorem t : True := trivial", []),
        ("import Lean\nimport Std.Data.HashMap", "\ndef a := 1", ["Lean", "Std.Data.HashMap"]),
        ("import A import B", " def a := 1", ["A", "B"]),
        ("-- import X\n/- /- import Y -/ import Z -/ import /- é -/\n  A", " -- import B", ["A"]),
        ("/-/ import X -/ import A", "", ["A"]),
        ("import Kapitel₁.Übung'.αβ", "\n", ["Kapitel₁.Übung'.αβ"]),
        ("import «My Lib».«a.b».«C»", "\n", ["«My Lib».«a.b».C"]),
        ("import allies import moduleA", "", ["allies", "moduleA"]),
        ("import A", "\n/-- doc -/\nimport B", ["A"]),
        ("import A", "\n/-! doc -/\nimport B", ["A"]),
        ("import A", "λ", ["A"]),
        ("import A", "\nimport B.\nimport C", ["A"]),
        ("import A", "\nimport\ntheorem t : True := trivial", ["A"]),
        ("import A", "\nimport «B", ["A"]),
        ("import A", "\n\timport B", ["A"]),
        ("import A", "\n/- import B", ["A"]),
        ("import A", "\nmodule", ["A"]),
        ("", "importA", []),
        ("", "public import A", []),
        ("", "meta import A", []),
        ("", "import all A", []),
        ("module", "\npublic import all A", []),
        ("module\nimport A", "\npublic meta section", ["A"]),
    ],
)
def test_header_is_blanked_and_the_rest_stays(header, rest, names):
    parsed, body = split_header(header + rest)
    assert [str(line) for line in parsed.imports] == names
    assert body == "".join(c if c == "\n" else " " for c in header) + rest


def test_module_header():
    header, _ = split_header("module\nprelude\npublic meta import A.B\nimport all C\n")
    expected = Header(True, True, (Import(("A", "B"), True, True, False), Import(("C",), False, False, True)))
    assert header == expected
    assert hash(header) == hash(expected)


def test_bom_crlf_and_surrogates():
    header, body = split_header("\ufeffimport A\r\n-- \ud800\r\n")
    assert header == Header(imports=(Import(("A",)),))
    assert body == "        \n-- \ufffd\n"


@pytest.mark.parametrize(
    ("text", "name"),
    [("a", ("a",)), ("A.b₁'", ("A", "b₁'")), ("«a.b».«c d».e", ("a.b", "c d", "e")), ("", ())],
)
def test_names_round_trip(text, name):
    assert parse_name(text) == name
    assert str(Import(name)) == text
