"""Sphinx settings. ``make docs`` builds the site and runs its examples."""

project = "backdoor-theory"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.doctest", "sphinx_click"]
exclude_patterns = ["_build", "measured"]
myst_enable_extensions = ["colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3
default_role = "literal"
html_theme = "furo"
