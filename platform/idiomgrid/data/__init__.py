"""Reading, checking and splitting users' files."""
