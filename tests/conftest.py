import os
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

import hilum
from hilum.cli.demo import draw_dataset
from hilum.engine.settings import load_settings
from hilum.models.pretrained import pull

from servers import MinioServer, PostgresServer, TemporalServer, TritonServer, unavailable

# Test processes share the cores, and OpenMP's idle threads would spin on them. torch reads this when it is imported.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="passive")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

SLOWEST_FILES = {
    "test_deliveries",
    "test_http",
    "test_console",
    "test_training",
    "test_audit",
    "test_cluster",
    "test_deploy_image",
    "test_grpc",
    "test_chart_running",
}
FILES_THAT_TRAIN = {"test_training"}
FOLDERS_WITH_SERVERS = {"server", "deploy", "releases"}
OUTSIDE_FIXTURES = {"real_data", "minio", "postgres", "temporal", "triton"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        has_server_or_data = item.path.parent.name in FOLDERS_WITH_SERVERS or OUTSIDE_FIXTURES & set(item.fixturenames)
        if has_server_or_data or item.path.stem in FILES_THAT_TRAIN:
            item.add_marker(pytest.mark.integration)
    # The slowest go first, so that no worker is left running one of them alone at the end.
    items.sort(key=lambda item: item.path.stem not in SLOWEST_FILES)


@pytest.fixture(scope="session", autouse=True)
def _shared_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HILUM_STORE", str(tmp_path_factory.mktemp("store")))
        patch.delenv("HILUM_DEBUG", raising=False)
        yield


@pytest.fixture
def store(tmp_path_factory, monkeypatch):
    """An empty store of the test's own."""
    folder = tmp_path_factory.mktemp("own-store")
    monkeypatch.setenv("HILUM_STORE", str(folder))
    return folder


@pytest.fixture(scope="session")
def weights():
    try:
        return pull(load_settings().models)
    except hilum.HilumError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("HILUM_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        unavailable("HILUM_TEST_DATA does not name the folder of real images")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def demo(tmp_path_factory, weights):
    """The demo's dataset, the folder of its full audit, and the report."""
    dataset, out = tmp_path_factory.mktemp("demo"), tmp_path_factory.mktemp("demo-out")
    draw_dataset(dataset)
    return dataset, out, hilum.audit(dataset, out=out)


@pytest.fixture(scope="session")
def honest(tmp_path_factory, weights):
    """Disease in the lungs and no shortcut."""
    dataset = tmp_path_factory.mktemp("honest")
    draw_dataset(dataset, patients=360, seed=1, faults=False)
    return dataset


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with MinioServer(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """An empty bucket's location, which this process can read too."""
    for name, value in minio.settings.items():
        monkeypatch.setenv(name, value)
    minio.client.make_bucket(name := f"test-{uuid.uuid4().hex[:12]}")
    return f"s3://{name}"


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with TemporalServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    with TritonServer(tmp_path_factory.mktemp("triton")) as server:
        yield server
