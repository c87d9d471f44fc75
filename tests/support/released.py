"""Record what a release saves and offers, for the tests in tests/released.

Run this file with that release's code on the path:

    PYTHONPATH=CHECKOUT python tests/support/released.py tests/released/COMMIT

Then delete the earlier release's interface.txt. Nothing else in a recorded folder ever changes.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import released_checkpoints
import released_journals
from released_interface import interface


def record(folder):
    for kind, module in [("journals", released_journals), ("checkpoints", released_checkpoints)]:
        (folder / kind).mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch:
            module.record(folder / kind, Path(scratch))
    with tempfile.TemporaryDirectory() as scratch:
        (folder / "interface.txt").write_text("\n".join(interface(Path(scratch))) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record(Path(sys.argv[1]))
