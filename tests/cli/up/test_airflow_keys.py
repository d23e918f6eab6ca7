import pytest

from airflow_maxcompute import InterfaceError
from airflow_maxcompute.cli.up.airflow_keys import key_settings, remember_fernet_key


def test_the_keys_outlast_a_replaced_settings_file(tmp_path):
    def start(settings):
        (tmp_path / "airflow.cfg").write_text(settings)
        remember_fernet_key(tmp_path)
        keys = key_settings(tmp_path)
        return keys.pop("AIRFLOW__CORE__FERNET_KEY", None), keys

    none, signing = start("")
    assert (none, len(set(signing.values()))) == (None, 2)
    assert start("[core]\nfernet_key = old=") == ("old=", signing)
    assert start("[logging]\nlog_format = %%(message)s") == ("old=", signing)
    assert start("[core]\nfernet_key = new=") == ("new=,old=", signing)


@pytest.mark.parametrize("text", [b"parallelism = 4", b"\xef\xbb\xbf[core]", "[core]".encode("utf-16")])
def test_settings_that_airflow_cannot_read_are_named(tmp_path, text):
    (tmp_path / "airflow.cfg").write_bytes(text)
    with pytest.raises(InterfaceError, match=r"airflow\.cfg; save it as UTF-8"):
        remember_fernet_key(tmp_path)
