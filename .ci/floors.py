"""Print pip constraints that hold each dependency to the lowest version that is allowed."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"]:
    name, floor = requirement.split(">=")
    sys.stdout.write(f"{name}=={floor}\n")
