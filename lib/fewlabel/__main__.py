"""`python -m fewlabel`."""

import sys

from fewlabel.commands.cli import main

if __name__ == "__main__":
    sys.exit(main())
