import sys


def run_main(module, monkeypatch, *arguments, **constants):
    """Runs a script in this process, with some of its constants changed."""
    for name, value in constants.items():
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
    module.main()


def table_rows(text):
    """The cells of a Markdown table, below its header."""
    rows = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in rows[2:]]
