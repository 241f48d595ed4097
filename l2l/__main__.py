"""`python -m l2l`"""

import sys

from l2l._support.importing import stranger_named_problems
from l2l.cli import main

if stranger_named_problems():
    del sys.path[0]  # `python -m` puts the working folder first. The command adds it again, last.
main()
