"""The kinds of input by name. Each is imported on demand, since its libraries load slowly."""

from rung.inputs.base import Input


def input_class(kind: str) -> type[Input]:
    if kind == "image":
        from rung.inputs.image import ImageInput

        return ImageInput
    if kind == "text":
        from rung.inputs.text import TextInput

        return TextInput
    from rung.inputs.table import TableInput

    return TableInput
