"""Sets up what every test shares."""

import pytest

# All that platformdirs finds the cache folder by. HOME counts when a test unsets XDG_CACHE_HOME or makes it relative.
CACHE_VARIABLES = ("XDG_CACHE_HOME", "HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests, and the commands that they start, out of the user's own cache folder on every platform."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        for name in CACHE_VARIABLES:
            patch.setenv(name, str(folder))
        yield folder
