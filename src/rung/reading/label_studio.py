"""Label Studio's exports, in which a task holds its data and its annotations."""

import re
from typing import Any
from urllib.parse import unquote

from rung.reading.fields import Record

ANNOTATOR = "annotator"
ANSWERS = ("choices", "rating", "number", "text", "taxonomy")  # Of a whole task, not of a region.
_KEYS_OF_A_NEW_TASK = {"id", "data", "meta", "predictions"}
_LOCAL_FILE = re.compile(r"(?:https?://[^/]+)?/data/local-files/?\?d=(.+)")
_UPLOAD = re.compile(r"(?:^|/)upload/\d+/([0-9a-f]{8}-([^/]+))$")


def is_task(record: Record) -> bool:
    is_annotated = isinstance(record.get("annotations"), list)
    return isinstance(record.get("data"), dict) and (
        is_annotated or ("id" in record and record.keys() <= _KEYS_OF_A_NEW_TASK)
    )


def flattened(record: Record) -> list[Record]:
    """A task as one row per annotation, as in the tool's own CSV. Any other record stays."""
    if "annotation_id" in record and ANNOTATOR in record:
        return [{name: _plain(value) for name, value in record.items()}]  # Its JSON-MIN.
    if not is_task({"id": 0} | record):
        return [record]
    task = {"id": record["id"]} if "id" in record else {}
    task |= {name: _plain(value) for name, value in record["data"].items()}
    annotations = (each for each in record.get("annotations", ()) if isinstance(each, dict))
    done = [each for each in annotations if not each.get("was_cancelled")]
    return [task | _annotator(each) | _answers(each) for each in done] or [task]


def _annotator(annotation: Record) -> Record:
    match annotation.get("completed_by"):
        case {"email": name} | {"id": name} | (int() | str() as name):
            return {ANNOTATOR: name}
    return {}


def _answers(annotation: Record) -> Record:
    answers = {}
    for result in annotation.get("result") or []:
        match result:
            case {"from_name": str(name), "value": dict(value)} if (
                not {"x", "start"} & value.keys()
            ):
                answer = next((value[kind] for kind in ANSWERS if kind in value), None)
                answers[name] = ", ".join(map(str, answer)) if isinstance(answer, list) else answer
    return answers


def _plain(value: Any) -> Any:
    match value:
        case [{"rating": number}] | [{"number": number}]:
            return number
        case str() if local := _LOCAL_FILE.fullmatch(value):
            return unquote(local[1])
    return value


def upload_of(address: str) -> str | None:
    """The name under which Label Studio keeps an uploaded file."""
    found = _UPLOAD.search(address)
    return found[1] if found else None


def file_names(address: str) -> list[str]:
    """What the file at one of the tool's addresses may be called on the user's disk."""
    if local := _LOCAL_FILE.fullmatch(address):
        return [unquote(local[1])]
    if upload := _UPLOAD.search(unquote(address)):
        # An upload gets a prefix, and underscores for its spaces.
        return [upload[1], upload[2], upload[2].replace("_", " ")]
    return [unquote(address.partition("?")[0])] if "://" in address or "%" in address else []
