"""Build the manual with `sphinx-build -W docs docs/_build`, which also runs the tutorials."""

import os
import sys
from pathlib import Path

import linbai

project, release = "linbai", linbai.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "_templates", "jupyter_execute"]
templates_path = ["_templates"]
html_theme, html_title = "furo", "linbai"
html_show_copyright = html_show_sphinx = False

myst_heading_anchors = 3
myst_enable_extensions = ["deflist"]

nb_execution_mode, nb_execution_timeout = "force", 600
nb_execution_in_temp = nb_execution_raise_on_error = nb_merge_streams = True
# The tutorials' shell cells must find the `linbai` of the environment that builds them.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["PYTHONSTARTUP"] = str(Path(__file__).with_name("_shell.py"))

default_role = "py:obj"
autodoc_typehints, autodoc_member_order = "none", "bysource"
autosummary_ignore_module_all = False  # the public names are those in each `__all__`
napoleon_google_docstring = False
napoleon_use_ivar = True  # or an attribute that is also a property would be described twice
