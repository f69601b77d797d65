"""What a client can know of the model: `GET /model`, and the OpenAPI form of `POST /predict`."""

import hashlib
from typing import Any

from rung._core.jsonable import jsonable
from rung._disk.files import to_json
from rung.grading import explaining
from rung.grading.parts import Parts
from rung.grading.stack import image_inputs
from rung.inputs.mixed import MixedInput
from rung.inputs.table import TableInput
from rung.review import reviewer
from rung.serving import limits
from rung.storage.contents import content_of

_CELLS: dict[str, dict[str, Any]] = {
    "number": {"type": ["number", "string", "null"]},
    "category": {"type": ["string", "number", "boolean", "null"]},
    "date": {"type": ["string", "null"], "description": "Such as 2024-03-31."},
    "vector": {"type": ["array", "string", "null"], "items": {"type": ["number", "null"]}},
    "text": {"type": ["string", "null"]},
    "image": {
        "type": ["string", "null"],
        "contentEncoding": "base64",
        "description": "The file itself, never a path or a URL.",
    },
}

_MOST_LISTED_VALUES = 1000  # A form could not offer more.


def _columns(parts: Parts) -> list[dict[str, Any]]:
    inputs = parts.preprocessing
    table, found = inputs.table if isinstance(inputs, MixedInput) else inputs, []
    for column in parts.schema.inputs:
        about: dict[str, Any] = {"name": column.name, "kind": column.kind}
        if isinstance(table, TableInput) and column.kind == "category":
            spellings = parts.shared.spellings.get(column.name, {})
            shown = (key for key in table.categories[column.name] if not table.is_hidden(key))
            values = [spellings.get(key, key) for key in shown if key]
            about["values"] = values if len(values) <= _MOST_LISTED_VALUES else []
        elif isinstance(table, TableInput) and column.kind == "number":
            typical = table.typical()[0][0, table.column_places()[column.name][1].start]
            about["typical"] = float(f"{typical:.5g}") + table.origins.get(column.name, 0)
        found.append(about | ({"width": column.width} if column.width else {}))
    return found


def description(parts: Parts) -> dict[str, Any]:
    schema = parts.schema
    first = parts.targets[0]
    about: dict[str, Any] = {
        "target": schema.target,
        "levels": first.scale.levels,
        "kind": schema.kind,
        "columns": _columns(parts),
        "identifier": schema.id_column,
        "rule": first.decider.rule,
        "coverage": first.settings.coverage,
        "referral": parts.described_referral(),
        "has_review": parts.reviewer is not None,
        "another_source": {
            "rows": reviewer.ANOTHER_SOURCE_ROWS,
            "share": reviewer.ANOTHER_SOURCE_SHARE,
        },
        "has_reasons": not explaining.why_unexplained(parts),
        "has_heatmaps": any(heat for _, heat in image_inputs(parts).values()),
        "fingerprint": hashlib.sha256(to_json(content_of(parts)).encode()).hexdigest()[:16],
        "limits": {
            "body_bytes": limits.BODY_BYTES,
            "rows": limits.most_rows(schema),
            "explained_rows": limits.EXPLAINED_ROWS,
            "pixels": limits.PIXELS,
            "waiting_requests": limits.WAITING_REQUESTS,
        },
    }
    if parts.has_several:
        about["targets"] = [
            {"target": each.name, "levels": each.scale.levels, "rule": each.decider.rule}
            for each in parts.targets
        ]
    return dict(jsonable(about))


def _object(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


def _grade_properties(about: dict[str, Any]) -> dict[str, Any]:
    """Those of the one target, or of each of several with its name before them."""
    named = {f"{each['target']}_": each["levels"] for each in about.get("targets", ())}
    number, found = {"type": ["number", "null"]}, dict[str, Any]()
    for prefix, levels in (named or {"": about["levels"]}).items():
        level = {"enum": [*levels, None]}
        own = {
            "prediction": level,
            **dict.fromkeys(["expected", *(f"p_{each}" for each in levels)], number),
            **(dict.fromkeys(("lower", "upper"), level) if about["coverage"] else {}),
            **({"reasons": {"type": "string"}} if about["has_reasons"] else {}),
            "doubt": number
            | {"description": "By how many levels the grade is expected to be off."},
        }
        found |= {prefix + name: each for name, each in own.items()}
    return found


def predict_operation(about: dict[str, Any]) -> dict[str, Any]:
    cells = {}
    for column in about["columns"]:
        examples = column.get("values") or [column[key] for key in ("typical",) if key in column]
        cells[column["name"]] = _CELLS[column["kind"]] | (
            {"examples": examples} if examples else {}
        )
    identifier = {about["identifier"]: {"type": "string"}} if about["identifier"] else {}
    rows = {
        "type": "array",
        "maxItems": about["limits"]["rows"],
        "items": _object(identifier | cells, list(cells)),
    }
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    grades = _grade_properties(about)
    jpeg = {"type": "string", "contentEncoding": "base64", "contentMediaType": "image/jpeg"}
    picture = {"column": {"type": "string"}, "image": jpeg, "heat_map": jpeg}
    answer = {
        **identifier,
        "row": {"type": "integer", "description": "From 1, where a row has no identifier."},
        **grades,
        "error": {"type": "string", "description": "Why this row has no grade."},
        **({"review": {"type": "string"}} if about["has_review"] else {}),
        **({"refer": {"type": ["boolean", "null"]}} if about["referral"] else {}),
        "pictures": {"type": "array", "items": _object(picture, ["column", "image"])},
    }
    result = {
        "predictions": {"type": "array", "items": _object(answer, [next(iter(grades))])},
        "warnings": {"type": "array", "items": {"type": "string"}},
    }
    query = [
        ("explain", "boolean", "Add `reasons`."),
        ("heatmaps", "boolean", "Add `pictures`, with any heat maps."),
        ("side", "integer", "Of the pictures, in pixels. Over 448 is for one row only."),
        ("model", "string", "The `fingerprint` from /model. Any other model answers with 409."),
    ]
    return {
        "parameters": [
            {"name": name, "in": "query", "description": text, "schema": {"type": kind}}
            for name, kind, text in query
        ],
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {"schema": _object({"rows": rows}, ["rows"])},
                "multipart/form-data": {"schema": _object({"files": files}, ["files"])},
            },
        },
        "responses": {
            "200": {"content": {"application/json": {"schema": _object(result, ["predictions"])}}},
            "4XX": {"description": "The request as a whole is wrong or too large; see `detail`."},
            "503": {"description": "Too many requests are waiting."},
        },
    }
