#!/usr/bin/env python3
"""`idiomgrid serve` as a Ray job: `ray job submit -- jobs/serve.py [ARGUMENTS]`."""

import sys
from pathlib import Path

# The submitted code runs, even where another version is installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "platform"))

from idiomgrid.cli import main

sys.exit(main(["serve", *sys.argv[1:]]))
