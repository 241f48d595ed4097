"""`python -m l2l`"""

import sys

from l2l._support.importing import shadowing_problems_module
from l2l.cli import main

if shadowing_problems_module():
    del sys.path[0]  # `python -m` puts the working folder first. The command adds it again, last.
main()
