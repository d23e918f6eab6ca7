"""Finds what looks like a password or a key, so that the report can say where it is."""

from __future__ import annotations

import re
from collections.abc import Iterator

from airflow_maxcompute.backend import Job
from airflow_maxcompute.migration.importing.plan import Plan
from airflow_maxcompute.tasks.model.masking import Secrets, is_secret_name

# Alibaba Cloud's AccessKey ids start with LTAI.
_KEY_OR_LOGIN = re.compile(r"(?<![A-Za-z0-9])LTAI[A-Za-z0-9]{8}|://[^\s/:@]{0,256}+:[^\s/@]{1,256}+@")
_SHORT_NAME = re.compile(r"(?:^|[_.-])(?:ak|sk|pw|pass)(?:$|[_.-])", re.IGNORECASE)
_QUOTED_SETTING = re.compile(r"""(?<![\w.-])([\w.-]++)['"]?\s*+[:=]\s*+['"][^\s'"$]""")


def is_secret(name: str, value: str) -> bool:
    is_named_so = is_secret_name(name) or _SHORT_NAME.search(name)
    return bool(is_named_so or _KEY_OR_LOGIN.search(value) or Secrets.of([], {name: value}))


def files_with_secrets(plan: Plan) -> Iterator[str]:
    files = dict(plan.tables)
    for flow in plan.flows:
        files |= {f"{flow.name}/{name}": code for task in flow.tasks for name, code in task.files.items()}
    return (path for path, code in files.items() if _holds_secret(code.decode(errors="replace")))


def _holds_secret(text: str) -> bool:
    names = _QUOTED_SETTING.findall(text)
    return bool(_KEY_OR_LOGIN.search(text) or any(map(is_secret_name, names)) or Secrets.of([Job(text)]))
