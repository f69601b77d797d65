"""Label Studio's JSON, in which a task holds its data and its annotations."""

from typing import Any

Record = dict[str, Any]
_ANSWERS = ("choices", "rating", "number", "text", "taxonomy")  # Of a whole task, not of a region.
_KEYS_OF_A_NEW_TASK = {"id", "data", "meta", "predictions"}
_LOCAL_FILE = "/data/local-files/?d="


def flattened(record: Record) -> list[Record]:
    """A task as one row per annotation, as in the tool's own CSV. Any other record stays."""
    if "annotation_id" in record and "annotator" in record:
        return [{name: _rating(value) for name, value in record.items()}]  # Its JSON-MIN.
    data, annotations = record.get("data"), record.get("annotations")
    if annotations is None and record.keys() <= _KEYS_OF_A_NEW_TASK:
        annotations = []
    if not (isinstance(data, dict) and isinstance(annotations, list)):
        return [record]
    task = {"id": record["id"]} if "id" in record else {}
    for name, value in data.items():
        task[name] = value.removeprefix(_LOCAL_FILE) if isinstance(value, str) else value
    done = [
        each for each in annotations if isinstance(each, dict) and not each.get("was_cancelled")
    ]
    return [task | _answers(each) for each in done] or [task]


def _answers(annotation: Record) -> Record:
    answers = {}
    for result in annotation.get("result") or []:
        match result:
            case {"from_name": str(name), "value": dict(value)} if (
                not {"x", "start"} & value.keys()
            ):
                answer = next((value[kind] for kind in _ANSWERS if kind in value), None)
                answers[name] = ", ".join(map(str, answer)) if isinstance(answer, list) else answer
    return answers


def _rating(value: Any) -> Any:
    match value:
        case [{"rating": number}] | [{"number": number}]:
            return number
    return value
