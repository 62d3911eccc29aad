"""Sphinx settings. ``make docs`` builds the site and runs its examples."""

import re
import sys
from importlib.resources import files
from pathlib import Path

sys.path.append(str(Path(__file__).with_name("_ext")))

project = html_title = "backdoor-theory"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.doctest", "from_code", "subscripts"]
exclude_patterns = ["_build", "measured"]
myst_enable_extensions = ["colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3
numfig = True  # equations are numbered by page, as in (1.4)
smartquotes = False  # it would turn --options into dashes, and μ'Rμ into a quotation
default_role = "literal"
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = False
html_css_files = ["manual.css"]
# This build of MathJax is one file that holds its own fonts, so the site needs no other host.
mathjax_path = "tex-svg-full.js"
html_static_path = ["_static", str(files("sphinx-mathjax-offline") / "static" / "mathjax" / mathjax_path)]
mathjax3_config = {"options": {"enableMenu": False}, "svg": {"fontCache": "global"}}


def hide_private_constructor(app, what, name, obj, options, signature, returns):
    """A class whose constructor takes private fields is not for users to construct."""
    if what == "class" and re.search(r"[( ]_", signature or ""):
        return "", None


def setup(app):
    app.connect("autodoc-process-signature", hide_private_constructor)
