"""The two private names that we use, for want of public ones. pyproject.toml bounds both libraries' versions."""

import pytest

pytestmark = pytest.mark.slow


def test_rays_constant_still_keeps_it_on_loopback(monkeypatch):
    import ray
    from ray._private import ray_constants, services

    from idiomgrid.cluster.connection import _on_loopback

    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda address: "the network's")
    with _on_loopback():
        assert ray.util.get_node_ip_address() in ("127.0.0.1", "::1")
    assert ray.util.get_node_ip_address() == "the network's"


def test_deepspeed_still_heeds_its_table_of_operators_and_compiles_none():
    import idiomgrid.training.engine  # noqa: F401

    from deepspeed.comm.torch import build_shm_op  # isort: skip

    assert build_shm_op() is None
