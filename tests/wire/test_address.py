import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.wire.address import Address, find_server, write_server_file

ADDRESS = Address("http://127.0.0.1:1/api", "local", "the-id", "the-secret")


def test_repr_hides_the_keys():
    assert "the-" not in repr(replace(ADDRESS, sts_token="the-token"))


@pytest.mark.parametrize("name", ["endpoint", "project", "access_id", "secret"])
@pytest.mark.parametrize("blank", ["", " ", None])
def test_a_blank_is_refused_by_name(name, blank):
    with pytest.raises(InterfaceError, match=f"{name} is blank"):
        replace(ADDRESS, **{name: blank})


@pytest.mark.parametrize("url", ["localhost/api", "ftp://localhost", "http://", "http://localhost:port"])
def test_an_endpoint_must_be_a_url(url):
    with pytest.raises(InterfaceError, match="not an http"):
        replace(ADDRESS, endpoint=url)


def test_the_server_file_is_private_and_can_be_found(tmp_path):
    home = tmp_path / "home"
    assert find_server(home) is None

    write_server_file(home, ADDRESS)

    (file,) = home.iterdir()
    assert (file.name, file.stat().st_mode & 0o777) == ("server.json", 0o600)
    assert json.loads(file.read_text())["pid"] == os.getpid()
    assert find_server(home) == ADDRESS


def test_a_server_that_has_gone_is_not_found_and_pyodps_is_not_imported(tmp_path):
    script = """
import sys
from airflow_maxcompute.wire.address import Address, write_server_file
write_server_file(sys.argv[1], Address("http://127.0.0.1:1/api", "local", "id", "secret"))
assert "odps" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert find_server(tmp_path) is None


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"pid": "x"}'])
def test_a_damaged_file_says_what_to_do(tmp_path, text):
    (tmp_path / "server.json").write_text(text)
    with pytest.raises(InterfaceError, match="delete it"):
        find_server(tmp_path)
