import sys

from idiomgrid.cli import main

sys.exit(main())
