"""The examples in the documentation run, print what they show, and quote the source truly."""

import re
import shlex
from pathlib import Path

import pytest

from gradfit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "docs/tutorial.md", "docs/plots.md", "docs/python.md"]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return FENCED.findall((ROOT / page).read_text(encoding="utf-8"))


def is_quotation(code):
    return code.startswith("# src/")


def missing_piece(shown, whole):
    """The first piece of `shown` that `whole` lacks. Pieces end at "…", and spacing is free."""
    rest = " ".join(whole.split())
    for piece in filter(None, (" ".join(piece.split()) for piece in shown.split("…"))):
        _, found, rest = rest.partition(piece)
        if not found:
            return piece
    return None


def commands(language, code):
    """Each command line's words, and the output shown for it."""
    code = code.replace("\\\n", " ")
    entries = re.split(r"^\$ ", code, flags=re.MULTILINE)[1:] if language == "console" else []
    for entry in entries or code.splitlines():
        line, _, shown = entry.partition("\n")
        yield shlex.split(line, comments=True), shown


@pytest.mark.parametrize("page", PAGES)
def test_examples_run_in_order_in_an_empty_folder(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in blocks(page):
        if language == "python" and not is_quotation(code):
            exec(compile(code, page, "exec"), namespace)
        elif language in ("console", "sh"):
            for words, shown in commands(language, code):
                if words and Path(words[0]).name == "gradfit":
                    capsys.readouterr()
                    exit_code = main(words[1:])
                    printed = "".join(capsys.readouterr())
                    fails = re.search(r"^(Diverged|Unbounded|Incomplete)", shown, re.MULTILINE)
                    assert exit_code == bool(fails), f"{shlex.join(words)}\n{printed}"
                    for line in shown.splitlines():
                        assert missing_piece(line, printed) is None, printed


QUOTATIONS = [code for _, code in blocks("docs/tutorial.md") if is_quotation(code)]


@pytest.mark.parametrize("quotation", QUOTATIONS, ids=lambda code: Path(code.split()[1]).stem)
def test_the_tutorial_quotes_the_source(quotation):
    heading, _, code = quotation.partition("\n")
    source = (ROOT / heading.removeprefix("# ")).read_text(encoding="utf-8")
    assert missing_piece(code, source) is None


def test_a_changed_quotation_would_be_noticed():
    assert QUOTATIONS
    assert missing_piece("a = 1 … c = 3", "a  = 1\nb = 2\nc = 3") is None
    assert missing_piece("c = 3 … a = 1", "a  = 1\nb = 2\nc = 3") == "a = 1"
