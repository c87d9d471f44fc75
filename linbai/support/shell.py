"""Commands for the user to paste, quoted for the shell of this platform."""

import os
import re
import shlex
import sys
from collections.abc import Iterable


def command_line(words: Iterable[str]) -> str:
    """The words, each `shell_word`."""
    return " ".join(map(shell_word, words))


def shell_word(word: str) -> str:
    """On Windows, double quotes serve both cmd and PowerShell, except for what PowerShell expands
    inside them. Only cmd sets PROMPT.
    """
    if sys.platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w./\\:+-]+", word):
        return word
    if re.search(r'[`$"]', word) and "PROMPT" not in os.environ:
        return "'{}'".format(word.replace("'", "''"))
    return '"{}"'.format(re.sub(r'(\\*)("|$)', lambda end: 2 * end[1] + 2 * end[2], word))
