"""Reading and comparing text in any script, as idiomgrid's own readers and metrics do."""

from idiomgrid.data.languages import language_code
from idiomgrid.data.replies import without_reasoning
from idiomgrid.data.scripts import is_english, main_script, unread_language
from idiomgrid.data.text import canonical, clean, keyword, match_key, read_text
from idiomgrid.data.words import spaced, words

__all__ = [
    "canonical",
    "clean",
    "is_english",
    "keyword",
    "language_code",
    "main_script",
    "match_key",
    "read_text",
    "spaced",
    "unread_language",
    "without_reasoning",
    "words",
]
