"""CSV files, as people save them."""

from pathlib import Path

import numpy as np
import pytest
from parameterized import parameterized

import l2l
import problems
from problems.data import table
from tests.helpers import run_l2l, sgd

PLAIN = "size,colour,kind\n1.5,red,cat\n-2,blue,émeu\n300,red,cat\n4e-1,blue,dog\n"
INPUTS = [[1.5, 0, 1], [-2, 1, 0], [300, 0, 1], [0.4, 1, 0]]


def read(content, has_classes=True):
    Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return table.read(Path("data.csv"), "kind", has_classes)


@parameterized.expand(
    [
        ("plain", PLAIN),
        ("from_excel", "\ufeff" + PLAIN.replace("\n", ",\r\n") + ",,,\r\n"),
        ("semicolons", PLAIN.replace(",", ";")),
        ("tabs", PLAIN.replace(",", "\t")),
        ("spaces_and_empty_lines", PLAIN.replace(",", " , ").replace("\n", "\n\n")),
        ("other_characters", PLAIN.replace("-2", "−２").replace("é", "e\u0301").replace("red", '"red"')),
    ]
)
def test_it_is_read(_, content):
    inputs, targets = read(content)
    assert (inputs.tolist(), targets.tolist()) == (INPUTS, ["cat", "émeu", "cat", "dog"])


@parameterized.expand(
    [
        (PLAIN.replace(",", ";").replace("1.5", "1,5"), "row 2, column \"size\": '1,5' is not a plain number"),
        (PLAIN.replace("300", ""), "row 4, column \"size\": '' is missing"),
        (PLAIN.replace("300", "many"), "'many' is not a plain number"),
        (PLAIN.replace("dog", "Cat"), "spell both alike"),
        (PLAIN.replace("kind", "Kind"), 'did you mean "Kind"'),
        (PLAIN.replace("colour", "size"), 'two columns named "size"'),
        (PLAIN.replace("size", ""), "has no name"),
        ("Report,,\n" + PLAIN, "its first line has"),
        (PLAIN + "1,red,cat,more\n", "line 6"),
        (PLAIN + "1,red\n", "row 6, column \"kind\": '' is missing"),
        ("name,kind\nAa,x\nBb,y\nCc,x\n", "too many for categories"),
        (PLAIN.encode("cp1252"), "UTF-8"),
        ("size,kind\n", "has no examples"),
        ("", "cannot read"),
        ("\n" + PLAIN, "names in the first line"),
    ]
)
def test_the_message_names_the_cause(content, message):
    with pytest.raises(problems.ProblemError, match=message):
        read(content)


@parameterized.expand([("classification", [1, 0, 1, 2]), ("regression", [0.5, 0, -1, 2])])
def test_a_file_gives_the_problem_of_its_arrays(name, targets):
    Path("data.csv").write_text("a,y,b\n" + "".join(f"{row},{y},{-row}\n" for row, y in enumerate(targets)))
    inputs = np.array([[row, -row] for row in range(4)])
    make = getattr(problems, name)
    of_file, of_arrays = (
        l2l.MetaOptimizer(net=sgd(0.1)).meta_loss(problem, 2, seed=0).update().losses.tolist()
        for problem in (make("data.csv", [3], target="y"), make((inputs, targets), [3]))
    )
    assert of_file == of_arrays
    assert "give `target`" in run_l2l("problems", f"{{name: {name}, options: {{data: data.csv}}}}").stderr
