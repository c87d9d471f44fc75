"""The tutorials' `%%sh`. IPython's own hands over output in pieces, which breaks its lines."""

import sys
from subprocess import PIPE, STDOUT, run

from IPython.core.magic import register_cell_magic


@register_cell_magic
def sh(_: str, cell: str) -> None:
    done = run(["sh", "-e", "-c", cell], stdout=PIPE, stderr=STDOUT, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stdout)
    sys.stdout.write(done.stdout)
