"""Which base model reads each text and image of a model of several inputs."""

from rung.data.dataset import Dataset
from rung.data.schema import Schema
from rung.learners.featurisers import TABLE_ENCODERS, TFIDF
from rung.reading.columns import Column

# With more texts than this, a frozen encoder adds little to counted words and takes many minutes.
_MOST_TEXTS_TO_ENCODE = 10_000
_PRETRAINED = None  # The default encoder for the column's kind.


def base_encoders(
    dataset: Dataset, given: str | None, effort: str
) -> list[tuple[Column, str | None]]:
    """A column and an encoder for each base model. `given` is the value of `--encoder`."""
    named, found = _named_encoders(dataset.schema, given), list[tuple[Column, str | None]]()
    for column in dataset.schema.encoded_columns:
        if column.name in named:
            found.append((column, named[column.name]))
            continue
        if column.kind == "text":
            found.append((column, TFIDF))
        is_few = dataset.training_rows <= _MOST_TEXTS_TO_ENCODE
        if column.kind == "image" or effort == "best" or (is_few and effort != "quick"):
            found.append((column, _PRETRAINED))
    return found


def _named_encoders(schema: Schema, given: str | None) -> dict[str, str]:
    """Each column's encoder, from `COLUMN=NAME` pairs or one name for all images, else texts."""
    if given is None or given in TABLE_ENCODERS:
        return {}
    if "=" in given:
        pairs = [each.rpartition("=") for each in given.split(",")]
        names = schema.model_copy(update={"inputs": schema.encoded_columns})
        return {
            names.input_named(column.strip(), "--encoder"): name.strip()
            for column, _, name in pairs
        }
    has_images = any(each.kind == "image" for each in schema.inputs)
    wanted = "image" if has_images and given != TFIDF else "text"
    return {each.name: given for each in schema.inputs if each.kind == wanted}
