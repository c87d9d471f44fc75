"""The examples in the README and the docs, run in order in an empty folder.

Blocks marked `python` and `sh` are run. Those marked `bash` take too long, and are only parsed.
"""

import doctest
import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer

import linbai as lb
from linbai.cli import app

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md")), *sorted(DOCS.glob("mathematics/*.md"))]
TUTORIALS = sorted(DOCS.glob("tutorials/*.md"))  # whose cells Sphinx runs


def page_id(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if re.search(r"```(python|sh)|linbai \w+.*\n```", page.read_text("utf-8"))
    ],
    ids=page_id,
)
def test_examples(page, cli):
    names = {"__name__": "__main__"}
    for language, code in re.findall(
        r"(?ms)^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8")
    ):
        commands = [shlex.split(line) for line in re.findall(r"(?m)(?:^|/)linbai (.*)$", code)]
        if language == "python" and code.startswith(">>>"):
            example = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert not runner.run(example, clear_globs=False).failed
            names = example.globs
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for arguments in commands:
                assert (result := cli(*arguments)).status == 0, result.err
        elif language == "bash":
            for name, *arguments in commands:
                typer.main.get_command(app).commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES + TUTORIALS, ids=page_id)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_commands_page_names_every_command():
    page = (DOCS / "commands.md").read_text(encoding="utf-8")
    assert set(re.findall(r"(?m)^\| `(\w+)", page)) == set(typer.main.get_command(app).commands)


@pytest.mark.parametrize("module", [lb, lb.algorithms, lb.instances, lb.bounds, lb.plots])
def test_every_public_function_describes_its_parameters(module):
    functions = filter(inspect.isfunction, (getattr(module, name) for name in module.__all__))
    assert [each.__name__ for each in functions if "Parameters\n" not in each.__doc__] == []


def test_the_claims_page_matches_the_catalogue():
    page = (DOCS / "claims.md").read_text(encoding="utf-8")
    verdicts = {"Claims checked by": "holds", "Errata": "violated"}
    listed = {
        name: verdicts[heading]
        for heading, section in re.findall(
            rf"(?s)\n## ({'|'.join(verdicts)})(.*?)(?=\n## |$)", page
        )
        for first_cell in re.findall(r"(?m)^\| (`.*?) \|", section)
        for name in re.findall(r"`(\w+)`", first_cell)
    }
    assert listed == {name: claim.expected for name, claim in lb.CLAIMS.items()}
