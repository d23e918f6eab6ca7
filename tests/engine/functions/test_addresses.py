import pytest

from airflow_maxcompute.errors import DataError


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("net_ip_from_string('192.0.2.7')", bytes([192, 0, 2, 7])),
        ("net_ip_to_string(net_ip_from_string('2001:0DB8:0:0::7'))", "2001:db8::7"),
        ("net_ip_to_string(net_ip_from_string('::ffff:c633:6401'))", "::ffff:198.51.100.1"),
        ("net_safe_ip_from_string('192.0.2.0/24')", None),
        ("net_safe_ip_from_string('2001:db8::7%eth0')", None),
        ("net_ipv4_to_int64(net_ip_from_string('203.0.113.2'))", 203 * 2**24 + 113 * 256 + 2),
        ("net_ipv4_to_int64(NULL)", None),
        ("net_ip_net_mask(4, 9)", b"\xff\x80\0\0"),
        ("net_ip_net_mask(16, 0)", bytes(16)),
        ("net_ip_net_mask(NULL, 999)", None),
    ],
)
def test_values(calc, expression, value):
    assert calc.value(expression) == value


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("net_ip_from_string('192.0.2')", "not an IP address"),
        ("net_ip_to_string(X'0102')", "4 or 16 bytes"),
        ("net_ipv4_to_int64(net_ip_from_string('2001:db8::7'))", "IPv4"),
        ("net_ip_net_mask(4, 33)", "prefix"),
        ("net_ip_net_mask(9999999999999, 9999999999999)", "prefix"),
    ],
)
def test_errors(calc, expression, words):
    error = calc.error(f"SELECT {expression}")
    assert type(error) is DataError
    assert words in str(error)


def test_a_bad_mask_is_null_outside_strict_mode(calc):
    calc.run("SET odps.sql.udf.strict.mode=false")
    assert calc.value("net_ip_net_mask(5, 1)") is None
