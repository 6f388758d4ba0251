import time

import pytest

from idiomgrid.errors import StepError
from idiomgrid.models.endpoint.http import wait_for


@pytest.mark.slow
def test_a_model_is_given_up_only_when_none_of_its_replicas_starts(tmp_path):
    from ray import serve

    from idiomgrid.cluster.connection import connect
    from idiomgrid.cluster.replicas import Deployed, Hosting, deployed

    class OnlyOneStarts:
        """The first is still loading when Serve has given up on the others."""

        def __init__(self):
            (tmp_path / "the sound GPU").mkdir()
            while not (tmp_path / "given up").exists():
                time.sleep(0.1)

        async def echo(self, text):
            return text

        def check(self):
            pass

        close = check

    def watch():
        if any(app.status == "DEPLOY_FAILED" for app in serve.status().applications.values()):
            (tmp_path / "given up").touch()

    with connect():
        with deployed([Hosting("one", "the model", OnlyOneStarts, replicas=2)], host := Deployed(), 600, watch):
            assert wait_for(lambda: host.handles["one"].call("echo", "up")) == "up"
        broken = Hosting("none", "the model", OnlyOneStarts)
        with pytest.raises(StepError, match=r"(?s)could not start.*File exists"), deployed([broken], Deployed(), 600):
            pass
