"""FlowSpec documents in JSON or YAML, and their `{{references}}`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from airflow_maxcompute.migration.exports.files import MAX_FILE_BYTES, Files, Name
from airflow_maxcompute.migration.exports.workspace import refusal

MAX_YAML_BYTES = 4 << 20
YAML_SUFFIXES = (".yaml", ".yml")

_REFERENCE = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
_MAX_DEPTH = 100
_MAX_YAML_VALUES = 1_000_000


class _TextLoader(yaml.BaseLoader):  # type: ignore[misc]
    """Leaves all but null as text. YAML's own rules would turn the parameters 010 and `no` into others."""


_TextLoader.add_implicit_resolver("null", re.compile(r"(?:~|null|Null|NULL|)$"), ["~", "n", "N", ""])
_TextLoader.add_constructor("null", lambda loader, node: None)


@dataclass(frozen=True)
class Part:
    """An object in a document. A value of the wrong shape raises ValueError."""

    fields: Mapping[str, Any]
    spec: Mapping[str, Any]
    """The body of the document, in which references are looked up."""

    def __bool__(self) -> bool:
        return bool(self.fields)

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        if value and isinstance(value, dict | list):
            raise ValueError(f"{key} must be a single value")
        return str(value).lower() if isinstance(value, bool) else str(value or "")

    def part(self, key: str, among: str = "") -> Part:
        """:param among: The list in which a reference finds its target."""
        return self._resolved(key, self.fields.get(key) or {}, among)

    def parts(self, key: str, among: str = "") -> list[Part]:
        if not isinstance(items := self.fields.get(key) or [], list):
            raise ValueError(f"{key} must be a list")
        return [self._resolved(key, item, among) for item in items if item is not None]

    def name_in(self, key: str) -> str:
        """Return the id or the output that a key names: as text, by a reference, or in an object."""
        if isinstance(self.fields.get(key), dict):
            return self.part(key).text("data") or self.part(key).text("id")
        if not (match := _REFERENCE.fullmatch(text := self.text(key).strip())):
            return text
        return (
            self.part(key, "artifacts").text("data") if key == "output" else match[1].removeprefix("nodes.")
        )

    def _resolved(self, key: str, value: object, among: str) -> Part:
        if isinstance(value, str) and (match := _REFERENCE.fullmatch(value.strip())):
            wanted = (match[1], match[1].partition(".")[2])
            value = next(
                (each for each in objects_in(self.spec.get(among)) if each.get("id") in wanted), None
            )
            if value is None:
                raise ValueError(f"{key} refers to {match[0][:80]}, which this document does not define")
        if not isinstance(value, dict):
            raise ValueError(f"{key} must hold an object, not a single value or a list")
        return Part(value, self.spec)


def objects_in(value: object) -> Iterator[dict[str, Any]]:
    """Yield the objects of a list, or of lists that are grouped by kind, as artifacts are."""
    for items in value.values() if isinstance(value, dict) else [value]:
        yield from (item for item in items if isinstance(item, dict)) if isinstance(items, list) else ()


def read_documents(files: Files, name: Name) -> list[Part]:
    """Return the FlowSpec documents in a file: none if it is other JSON or YAML."""
    content, is_yaml = files.read(name), name.suffix.lower() in YAML_SUFFIXES
    # The samples of `.flow` files come in both notations.
    is_yaml |= name.suffix.lower() == ".flow" and b"{" not in content.lstrip()[:8]
    try:
        found = _from_yaml(content) if is_yaml else [json.loads(content, parse_int=str, parse_float=str)]
    except json.JSONDecodeError as error:
        place = f"{files.shown(name)}:{error.lineno}:{error.colno}"
        raise refusal(place, f"this is not valid JSON ({error.msg}); mend it, or export it again") from None
    except yaml.MarkedYAMLError as error:
        place = f"{files.shown(name)}:{error.problem_mark.line + 1}:{error.problem_mark.column + 1}"
        raise refusal(place, f"this is not valid YAML ({error.problem}); mend it") from None
    except (UnicodeError, yaml.YAMLError):
        raise refusal(files.shown(name), "this is not UTF-8 text (GBK, perhaps); save it as UTF-8") from None
    except RecursionError:
        raise refusal(files.shown(name), "this is nested too deeply") from None
    except ValueError as error:
        raise refusal(files.shown(name), str(error)) from None
    found = [each for value in found for each in (value if isinstance(value, list) else [value])]
    return [
        Part(each, each["spec"] if isinstance(each.get("spec"), dict) else each)
        for each in found
        if isinstance(each, dict) and ("spec" in each or "kind" in each)
    ]


def _from_yaml(content: bytes) -> list[Any]:
    if len(content) > MAX_YAML_BYTES:
        raise ValueError(f"a YAML file may have at most {MAX_YAML_BYTES >> 20} MB; split it, or use JSON")
    documents = list(yaml.load_all(content, _TextLoader))
    # An alias is shared in memory, so a small file may stand for a huge one.
    waiting: list[tuple[Any, int]] = [(documents, 0)]
    values = size = 0
    while waiting:
        value, depth = waiting.pop()
        if isinstance(value, dict) and "<<" in value:
            raise ValueError("YAML's merge key << is not read; write those fields out")
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        waiting += [(each, depth + 1) for each in inner]
        values, size = values + len(inner), size + (len(value) if isinstance(value, str) else 0)
        if depth > _MAX_DEPTH or values > _MAX_YAML_VALUES or size > MAX_FILE_BYTES:
            raise ValueError("this is too large or too deep once its aliases are written out")
    return documents
