"""Keeps secrets out of the copies that Airflow makes of an operator's SQL and hints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow.sdk import BaseOperator
from airflow.sdk.log import mask_secret

from airflow_maxcompute.backend import Job
from airflow_maxcompute.tasks.model.masking import Secrets, masked_properties

_FIELDS = ("sql", "condition", "hints")


@dataclass(frozen=True)
class MaskedText:
    """Text that holds a secret. Airflow stores and shows what `serialize` returns."""

    text: str = field(repr=False)
    shown: str
    secrets: Secrets = field(repr=False)

    def serialize(self) -> str:
        return self.shown


class MasksTemplateFields(BaseOperator):
    """Wraps each text that holds a secret, before and after rendering. Read the fields with `unmasked`."""

    def __setattr__(self, key: str, value: Any) -> None:
        super().__setattr__(key, _masked(value) if key in _FIELDS else value)

    def prepare_template(self) -> None:
        # Airflow reads the files of a list into that list, with no assignment.
        for name in set(_FIELDS).intersection(self.template_fields):
            setattr(self, name, getattr(self, name))

    def render_template(self, content: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(content, MaskedText):
            mask_in_logs(content.secrets)  # Jinja's errors quote the template.
            content = content.text
        return super().render_template(content, *args, **kwargs)


def mask_in_logs(secrets: Secrets) -> None:
    if values := secrets.distinctive:
        mask_secret([*values])


def unmasked(value: Any) -> Any:
    if isinstance(value, MaskedText):
        return value.text
    if isinstance(value, Mapping):
        return {flag: unmasked(text) for flag, text in value.items()}
    return [*map(unmasked, value)] if isinstance(value, list | tuple) else value


def _masked(value: Any) -> Any:
    if isinstance(value, str):
        secrets = Secrets.of([Job(value)])
        return MaskedText(value, secrets.hide(value), secrets) if secrets else value
    if isinstance(value, Mapping):
        return {flag: _masked_hint(str(flag), text) for flag, text in value.items()}
    return [*map(_masked, value)] if isinstance(value, list | tuple) else value


def _masked_hint(flag: str, value: object) -> object:
    if isinstance(value, str | int) and (secrets := Secrets.of([], hint := {flag: str(value)})):
        return MaskedText(str(value), masked_properties(hint)[flag], secrets)
    return value
