"""Scales and non-answers in other languages than English, from `languages.toml`."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from itertools import islice, product
from typing import Any

Language = dict[str, Any]
_MOST_LABELS, _LONGEST_LABEL = 12, 80
_MOST_READINGS = 32
_GENDER = r"(?<=\w)(?:/[ao]\b|\((?:a|e|ve|na?|а)\)|·e\b)"  # As in satisfecho/a and satisfait(e).


def _folded(text: str) -> str:
    """The text without accents, spaces and apostrophes, in which people differ."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i"))
    return "".join(each for each in letters if not unicodedata.combining(each) and each not in " '")


def _bare(label: str) -> str:
    return re.sub(r"[\W_]", "", _folded(re.sub(_GENDER, "", label)))


@cache
def _languages() -> dict[str, Language]:
    return tomllib.loads((files("rung.scales") / "languages.toml").read_text(encoding="utf-8"))


def words_for(name: str) -> str:
    """One pattern for an entry of all languages, as it is written there."""
    return "|".join(language[name] for language in _languages().values() if name in language)


@cache
def _non_answers() -> re.Pattern[str]:
    return re.compile(f"(?:{_folded(words_for('non_answers'))}){{1,3}}")


def is_foreign_non_answer(label: str) -> bool:
    bare = _bare(label[:_LONGEST_LABEL]).strip("0123456789")
    return bool(_non_answers().fullmatch(bare))


def foreign_readings(labels: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each known scale that holds all the labels, with their order on it. Labels are keys."""
    if len(labels) > _MOST_LABELS or any(len(label) > _LONGEST_LABEL for label in labels):
        return
    for name, language in _languages().items():
        fillers = rf"\b(?:{language['fillers']})\b" if "fillers" in language else "$^"
        bare = [_bare(re.sub(fillers, "", label)) for label in labels]
        ladders = [tuple(each) for each in language["scales"]]
        poles = [
            each for each in language["poles"] if any(re.search(_folded(each[1]), x) for x in bare)
        ]
        for low, high in poles or _any_adjective(language, labels):
            ladders.append(_two_sided(language, low, high))
        for ladder in ladders:
            for ranks in islice(_rankings(bare, ladder), _MOST_READINGS):
                yield (
                    f"a scale in {name}",
                    [label for _, label in sorted(zip(ranks, labels, strict=True))],
                )


def _any_adjective(language: Language, labels: list[str]) -> list[tuple[str, str]]:
    """The word that most labels end in, as the high pole of a scale."""
    if len(labels) < 3:
        return []
    spaced = (re.sub(_GENDER, "", label).rpartition(" ")[2] for label in labels)
    endings = [_bare(each[-2:] if language.get("has_no_spaces") else each) for each in spaced]
    adjective, count = Counter(sorted(endings, key=len)).most_common(1)[0]
    if count < 2 or not adjective.isalpha():
        return []
    stems = (
        each
        for each in endings
        if re.fullmatch(_folded(language["negation"].replace("{}", each)), adjective)
    )
    return [("", next(stems, adjective))]


def _two_sided(language: Language, low: str, high: str) -> tuple[str, ...]:
    """A ladder from "not at all" or the strongest low word to the strongest high one."""

    def filled(template: str, pole: str) -> str:
        return template.replace("{}", f"(?:{pole})")

    low = "|".join(filter(None, [low, filled(language["negation"], high)]))
    intensities = language["intensities"]
    return (
        filled(language["not_at_all"], high),
        *(filled(each, low) for each in intensities),
        filled(language["hardly"], high),
        language["middle"],
        *(filled(each, high) for each in reversed(intensities)),
    )


def _rankings(labels: list[str], ladder: tuple[str, ...]) -> Iterator[tuple[int, ...]]:
    """A word that stands on two rungs has two readings. No two labels may share a rung."""
    rungs = _compiled(ladder)
    places = [
        [rank for rank, rung in enumerate(rungs) if rung.fullmatch(label)] for label in labels
    ]
    return (ranks for ranks in product(*places) if len(set(ranks)) == len(ranks))


@lru_cache(256)
def _compiled(ladder: tuple[str, ...]) -> list[re.Pattern[str]]:
    return [re.compile(_folded(rung)) for rung in ladder]
