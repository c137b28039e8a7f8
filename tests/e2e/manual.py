"""Finds the code blocks of the README and the docs."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    page: Path
    language: str
    text: str

    def commands(self):
        """Each shell command, with the lines that a console block shows it to print."""
        text = self.text.replace("\\\n", "")
        if self.language == "sh":
            # An indented line continues a quoted argument.
            return [(command, []) for command in re.split(r"\n(?! )", text.strip())]
        turns = (turn.splitlines() for turn in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:])
        return [(command, shown) for command, *shown in turns]

    def promised_output(self):
        """A comment after a statement that prints is what it prints."""
        printing = r"(?:print\(|Println\(|cout <<).*? (?:#|//) (.*)"
        return re.findall(printing, self.text)


def blocks(page, *languages):
    found = (Block(page, *parts) for parts in FENCE.findall(page.read_text()))
    return [block for block in found if not languages or block.language in languages]


def snippets(name, language):
    return [block.text for block in blocks(ROOT / "docs" / name, language)]


def prose(page):
    return FENCE.sub("", page.read_text())
