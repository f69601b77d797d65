"""The kinds of input by name."""

from rung.inputs.base import Input
from rung.inputs.image import ImageInput
from rung.inputs.mixed import MixedInput
from rung.inputs.table import TableInput
from rung.inputs.text import TextInput

INPUTS: dict[str, type[Input]] = {
    "table": TableInput,
    "image": ImageInput,
    "text": TextInput,
    "mixed": MixedInput,
}
