import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_raises():
    """A process that a shell starts in the background inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
