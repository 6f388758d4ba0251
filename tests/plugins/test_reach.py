"""However a plug-in reaches its helper, a change of its result changes its hash, and other plug-ins keep theirs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idiomgrid.api.method import METHODS
from idiomgrid.api.metrics.registry import METRICS
from idiomgrid.data.text import read_text
from idiomgrid.plugins import PluginFile, PluginFiles

# Each way gives the statements of `{link}()`, which calls `{next}()`.
WAYS = [
    "def {link}(): return {next}()",
    "def {link}(): return globals()['{next}']()",
    "def {link}(): return eval('{next}()')",
    "def {link}():\n    import builtins\n    return builtins.eval('{next}()')",
    "from builtins import globals as names_{link}\ndef {link}(): return names_{link}()['{next}']()",
    "import sys\ndef {link}(): return getattr(sys.modules[__name__], '{next}')()",
    "from sys import modules\ndef {link}(): return vars(modules[__name__])['{next}']()",
    "import importlib\ndef {link}(): return importlib.import_module(__name__).{next}()",
    "def {link}(): return __import__('mine').{next}()",
    "def {link}():\n    import mine\n    return mine.{next}()",
    "def {link}(): return {link}.__globals__['{next}']()",
    "import inspect\ndef {link}(): return inspect.currentframe().f_globals['{next}']()",
    "import inspect\ndef {link}(): return inspect.getmodule({link}).{next}()",
    "import far\ndef {link}(): return far.call_back('{next}')",
    "class Base_{link}: pass\nclass Sub_{link}(Base_{link}):\n    def call(): return {next}()\n"
    "def {link}(): return Base_{link}.__subclasses__()[0].call()",
]
FAR = "def call_back(name):\n    import mine\n    return getattr(mine, name)()"
METHOD = """
@idiomgrid.method("own")
class Own(idiomgrid.GenerativeMethod):
    def adapt(self, backbone, options):
        for module in backbone.eval().modules():
            module.name = "{kind}".format(**locals()) + str(vars(options)) + getattr(__import__("math"), "__name__")
"""
METRIC = "@idiomgrid.metric('mine')\ndef mine(prediction, item): return link0()"


def loaded(statements):
    source = "\n".join(["import idiomgrid", *statements])
    PluginFiles((PluginFile("mine.py", source), PluginFile("far.py", FAR, listed=False))).load()
    return METRICS["mine"].function("", None), METRICS.origin("mine"), METHODS.origin("own")


@given(st.lists(st.sampled_from(WAYS), min_size=1, max_size=3), st.randoms(use_true_random=False))
def test_an_edit_at_the_end_of_any_chain_of_helpers_changes_only_that_plugins_hash(ways, random):
    statements = [way.format(link=f"link{at}", next=f"link{at + 1}") for at, way in enumerate(ways)]
    statements += [METHOD, METRIC, f"def link{len(ways)}(): return VALUE", "VALUE = 1"]
    random.shuffle(statements)
    first = loaded(statements)
    second = loaded([statement.replace("VALUE = 1", "VALUE = 2") for statement in statements])
    assert (first[0], second[0]) == (1, 2)
    assert first[1] != second[1]
    assert first[2] == second[2]


@pytest.mark.parametrize(
    "statements",
    [
        ["NAMES = vars()", "def link0(): return NAMES['helper']()", "def helper(): return 1"],
        ["TABLE = {}", "spare = TABLE['one'] = 1", "def link0(): return TABLE['one']"],
        [
            "class Base:\n    known = []\n    def __init_subclass__(cls): Base.known.append(cls)",
            "class Sub(Base): value = 1",
            "def link0(): return Base.known[0].value",
        ],
        [
            "class Inner(idiomgrid.Settings): value: int = 1",
            "class Outer(idiomgrid.Settings): inner: 'Inner'",
            "def link0(): return Outer(inner={}).inner.value",
        ],
    ],
)
def test_a_helper_that_is_collected_as_the_file_runs_is_in_the_hash(statements):
    first = loaded([*statements, METRIC])
    second = loaded([*(statement.replace(" 1", " 2") for statement in statements), METRIC])
    assert (first[0], second[0]) == (1, 2)
    assert first[1] != second[1]


@pytest.mark.parametrize(("module", "listed"), [("'near'", ["mine.py"]), ("'ne' + 'ar'", ["mine.py", "near.py"])])
def test_a_file_that_is_imported_by_a_call_is_in_the_hash(tmp_path, module, listed):
    helper = f"def link0(): return importlib.import_module({module}).VALUE"
    (tmp_path / "mine.py").write_text("\n".join(["import idiomgrid, importlib", helper, METRIC]))
    origins = set()
    for value in (1, 2):
        (tmp_path / "near.py").write_text(f"VALUE = {value}")
        PluginFiles.read([tmp_path / name for name in listed], read_text).load()
        assert METRICS["mine"].function("", None) == value
        origins.add(METRICS.origin("mine"))
    assert len(origins) == 2
