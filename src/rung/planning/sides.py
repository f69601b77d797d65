"""What the settings of a fit say about the columns."""

from rung._settings import DataSettings, FitSettings
from rung.data.sides import FormulaColumns, Sides
from rung.linear.formula import parse_formula


def sides_of(settings: FitSettings) -> Sides:
    sides = Sides(
        by=settings.by, per=settings.per, test_folds=settings.test_folds, outputs=settings.outputs
    )
    if settings.formula is None:
        return sides
    formula = parse_formula(settings.formula)
    of_the_scale = DataSettings.of({"use": settings.option.get("scale")}).use or ()
    columns = FormulaColumns(
        target=formula.target,
        inputs=(*formula.columns, *of_the_scale),
        categories=formula.categories,
        groupings=formula.grouping_columns,
    )
    return sides._replace(formula=columns)
