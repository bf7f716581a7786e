import subprocess
from pathlib import Path

import pytest

from tests.python.built import BUILD

SOURCE = Path(__file__).with_name("plugin.c")


@pytest.fixture(scope="session")
def compile_plugin(tmp_path_factory):
    """Builds C away from the repository, against the installed header alone."""
    folder = tmp_path_factory.mktemp("plugins")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder], check=True, capture_output=True)

    def build(name, *flags, source=SOURCE):
        (folder / f"{name}.c").write_text(source.read_text())
        options = ["-std=gnu99", "-Wall", "-Werror", "-O1", "-shared", "-fPIC", "-Iinclude", *flags]
        subprocess.run(["cc", *options, f"{name}.c", "-o", f"{name}.so"], cwd=folder, check=True)
        return folder / f"{name}.so"

    return build


@pytest.fixture(scope="session")
def plugin(compile_plugin):
    return compile_plugin("plugin")
