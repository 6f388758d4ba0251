"""Settings of the AdMIRe rankers."""

from idiomgrid.spec.base import Settings


class Admire(Settings):
    pass
