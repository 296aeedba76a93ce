import threading

import pytest
from hub.client import Client
from hub.mock_hub import MockHub


@pytest.fixture(scope="session")
def server():
    with MockHub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(server):
    server.reset()
    return server


@pytest.fixture(scope="session")
def client(server, tmp_path_factory):
    """All tests share its cache, so each uses its own repository names."""
    client = Client(server.url, tmp_path_factory.mktemp("hub-home"))
    with client.pool:
        yield client


@pytest.fixture(scope="session")
def lfs_client(server, tmp_path_factory):
    """With Xet disabled, for uploads that must succeed: the mock Hub stores those through Git LFS only."""
    client = Client(server.url, tmp_path_factory.mktemp("hub-home"), xet=False)
    with client.pool:
        yield client
