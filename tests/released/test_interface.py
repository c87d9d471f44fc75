"""What the newest release offered is still there."""

from pathlib import Path

import pytest
from released_interface import interface

import linbai as lb

# Removed on purpose since that release.
REMOVED = ("at_revision", "saved_settings")
NOT_CALLABLE = ("Study(",)  # only `from_table` can make one
REMOVED_FLAGS = ("--arms", "--cap", "--claims", "--constraint", "--covariate", "--guaranteed")


@pytest.mark.slow
def test_every_name_argument_flag_and_json_key_is_still_there(tmp_path):
    (saved,) = Path(__file__).parent.glob("*/interface.txt")
    lost = set(saved.read_text().splitlines()) - set(interface(tmp_path))
    lost = {line for line in lost if not line.endswith(REMOVED_FLAGS)}
    lost = {line for line in lost if not line.startswith(NOT_CALLABLE)}
    assert sorted(line for line in lost if not any(name in line for name in REMOVED)) == []


def test_the_public_namespaces_import_as_modules():
    from linbai.bounds import smallest_budget
    from linbai.instances import soare
    from linbai.plots import allocation

    assert (smallest_budget, soare, allocation) == (
        lb.bounds.smallest_budget,
        lb.instances.soare,
        lb.plots.allocation,
    )
