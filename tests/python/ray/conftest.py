"""A Ray cluster of two nodes, for `make test-ray`.

Ray probes the network and clouds' metadata addresses by itself. So pytest starts itself again in a namespace that has
only loopback, and whose processes all end with it.
"""

import os
import socket
import sys

import pytest

from tools import models

UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    if not is_isolated() and "SUPPLE_UNSHARED" not in os.environ:
        models.path("minilm")  # While it can still be fetched.
        pytest_again = [sys.executable, "-m", "pytest", *map(str, config.invocation_params.args)]
        command = [*UNSHARE, "sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && "$@"', "sh"]
        os.execvpe("unshare", command + pytest_again, os.environ | {"SUPPLE_UNSHARED": "1"})


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::DeprecationWarning:ray")


@pytest.fixture(scope="session")
def cluster():
    if not is_isolated():
        pytest.exit("Ray's tests run only where loopback is the whole network: use `make test-ray`", 2)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray
    from ray.cluster_utils import Cluster

    nodes = Cluster()
    nodes.add_node(num_cpus=2, object_store_memory=1 << 30, include_dashboard=False)
    nodes.add_node(num_cpus=2, object_store_memory=1 << 30)
    ray.init(address=nodes.address)
    ray.data.DataContext.get_current().enable_progress_bars = False
    yield nodes
    ray.shutdown()
    nodes.shutdown()
