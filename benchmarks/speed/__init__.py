"""The same training in idiomgrid and in TRL, side by side. See docs/speed.md."""
