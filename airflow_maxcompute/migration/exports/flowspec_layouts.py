"""Where FlowSpec's layouts put things: the documents, each node's code, and the name of its workflow."""

from __future__ import annotations

import re
from itertools import pairwise

from airflow_maxcompute.migration.exports.documents import YAML_SUFFIXES
from airflow_maxcompute.migration.exports.files import Files, Name

METADATA = ".dataworks"

_SPEC_SUFFIX = re.compile(r"\.(?:(?:schedule|spec)\.(?:json|ya?ml)|flow)$", re.IGNORECASE)
# The folders of the console's tree that hold a folder for each workflow.
_HOLDS_WORKFLOWS = re.compile(
    r"(手动)?业务流程|(旧版|手动)?工作流|(manual )?(business flow|workflow)", re.IGNORECASE
)
# As in `a.sql`, `a.mr.sql` or `a.do-while.json`, but not `a.old.sql` or `a.sql.bak`.
_CODE_SUFFIX = re.compile(
    r"(\.(mr|mc|ssh|pai|alink|xlab|hologres|assign|branch|join|wait|\w+-\w+)(\.[\w-]+)*)?(\.[\w-]+)?",
    re.IGNORECASE,
)


def is_spec(name: Name) -> bool:
    return bool(_SPEC_SUFFIX.search(name.name))


def may_be_spec(name: Name) -> bool:
    return METADATA not in name.parts and (is_spec(name) or name.suffix.lower() in (".json", *YAML_SUFFIXES))


def stem_of(document: Name) -> str:
    return _SPEC_SUFFIX.sub("", document.name) if is_spec(document) else document.stem


def command_beside(files: Files, document: Name) -> str:
    return next(
        (each.stem for each in files.inside(document.parent / METADATA) if each.suffix == ".type"), ""
    )


def code_file(files: Files, document: Name, stems: list[str], script_path: str) -> Name | None:
    """Find a node's code: a file beside the document that has one of these names, or the script's path."""
    path = Name(script_path.replace("\\", "/").lstrip("/"))
    places = [(document.parent, stem) for stem in stems]
    places += [(folder / path.parent, path.name) for folder in (document.parent, Name()) if path.name]
    for folder, stem in places:
        found = [
            name
            for name in files.starting_with(folder, stem)
            if _CODE_SUFFIX.fullmatch(name.name, len(stem))
            if name != document and not is_spec(name)
        ]
        if len(found) > 1:
            names = " and ".join(name.name for name in found)
            raise ValueError(f"its code could be either of {names}; remove the one that is not")
        if found:
            return found[0]
    # A check node keeps its rule in a hidden file.
    return next(filter(files.__contains__, (document.parent / f".{stem}.json" for stem in stems)), None)


def has_own_folder(document: Name) -> bool:
    return document.parent.name == stem_of(document)


def workflow_in_path(document: Name, script_path: str) -> str | None:
    """Return the workflow whose folder holds a node: in the export, or else in the console's tree."""
    paths = (document.parent if has_own_folder(document) else document, Name(script_path))
    steps = (pair for path in paths for pair in pairwise(path.parts[:-1]))
    return next((name for above, name in steps if _HOLDS_WORKFLOWS.fullmatch(above)), None)


def folder_of(document: Name) -> str:
    return (document.parent.parent if has_own_folder(document) else document.parent).name


def folder_of_members(files: Files, document: Name) -> Name:
    """Return the folder that holds the nodes of the workflow or loop in a document."""
    is_alone = is_spec(document) and sum(map(may_be_spec, files.inside(document.parent))) == 1
    is_around = has_own_folder(document) or (is_alone and not document.parent.name)
    return document.parent if is_around else document.parent / stem_of(document)
