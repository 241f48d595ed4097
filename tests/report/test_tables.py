"""Users' text stays text in Markdown and LaTeX."""

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from l2l.report.tables import Table

PIECES = [*"\\`*_[]()<>|~&$#!-:^ \n", "a", "é", "<b>", "&amp;", "http://a.b", "[x](y)", "**"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_a_markdown_reader_gets_each_cell_back_as_plain_text(cell):
    written = Table(["name", "value"], [[cell, "last"]]).markdown()
    cells = [
        token.children for token in MarkdownIt().enable(["table", "strikethrough"]).parse(written) if token.children
    ]
    assert all(token.type == "text" for children in cells for token in children)
    expected = [text for text in ("name", "value", " ".join(cell.split()), "last") if text]
    assert ["".join(token.content for token in children) for children in cells] == expected


def test_latex_gets_no_command_from_a_cell():
    written = Table(["a&b"], [[r"\input{x} 5% $_#^~"], ["[1] --\n\n*"]]).latex().splitlines()
    assert written[2:6] == [
        r"a\&b \\",
        r"\midrule",
        r"\textbackslash{}input\{x\} 5\% \$\_\#\textasciicircum{}\textasciitilde{} \\",
        r"{[}1{]} -{}- {*} \\",
    ]
