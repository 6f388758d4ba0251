"""Where metrics, methods and tasks are registered, and how a user's own get there.

`registry` holds the plug-ins by name, `files` loads users' files and carries them to workers, and `reach` decides which
code is in a plug-in's hash.
"""

from idiomgrid.plugins.files import PluginFile, PluginFiles
from idiomgrid.plugins.registry import Registry, blaming, import_built_in

__all__ = ["PluginFile", "PluginFiles", "Registry", "blaming", "import_built_in"]
