import json

import pytest


@pytest.fixture
def usage(gpugen):
    """`usage(*arguments)` is the JSON report on the cluster `test`."""

    def usage(*arguments):
        result = gpugen("usage", "inventories/test.yaml", *arguments, "--format", "json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return usage
