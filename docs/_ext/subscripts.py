"""Sets names such as h_μ and α_test with a real subscript. They come from text that a terminal must show too."""

import re

from docutils import nodes

NAME = re.compile(r"(?<=\b[A-Za-zα-ωΔ])_([μvε]{1,2}|[cG]|test|reach|dip|ben|proj|eig|max)(?![A-Za-z_])")


def lower(app, doctree, docname):
    for text in list(doctree.findall(nodes.Text)):
        pieces = NAME.split(text.astext())
        if len(pieces) > 1 and isinstance(text.parent, nodes.paragraph | nodes.strong):
            parts = [nodes.subscript(text=piece) if k % 2 else nodes.Text(piece) for k, piece in enumerate(pieces)]
            text.parent.replace(text, parts)


def setup(app):
    app.connect("doctree-resolved", lower)
    return {"parallel_read_safe": True}
