"""Settings of the judges."""

from idiomgrid.spec.base import Settings


class Judges(Settings):
    pass
