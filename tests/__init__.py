import pytest

pytest.register_assert_rewrite("tests.harness", "tests.cloud", "tests.chinook", "tests.load.scenarios")
