"""DataWorks' types of node, which an export gives by name or by number."""

from __future__ import annotations

import re

SQL = "ODPS_SQL"
SCRIPT = "ODPS_SCRIPT"
VIRTUAL = "VIRTUAL"
PYODPS2, PYODPS3 = "PYODPS", "PYODPS3"
CHECK = "CHECK_NODE"
BRANCH = "CONTROLLER_BRANCH"
UNKNOWN = "UNKNOWN"

_SPELLINGS = {
    "6": "DIDE_SHELL",
    "10": SQL,
    "11": "ODPS_MR",
    "23": "DI",
    "24": SCRIPT,
    "99": VIRTUAL,
    "221": PYODPS2,
    "241": CHECK,
    "1093": "HOLOGRES_SQL",
    "1100": "CONTROLLER_ASSIGNMENT",
    "1101": BRANCH,
    "1102": "CONTROLLER_JOIN",
    "1103": "CONTROLLER_CYCLE",
    "1106": "CONTROLLER_TRAVERSE",
    "1221": PYODPS3,
    "ODPS_SQL_SCRIPT": SCRIPT,
    "PYODPS2": PYODPS2,
    "PY_ODPS": PYODPS2,
}


def kind_named(text: str) -> str:
    name = re.sub(r"\W+", "_", text.strip()).upper()[:64]
    return _SPELLINGS.get(name) or (f"TYPE_{name}" if name.isdecimal() else name or UNKNOWN)
