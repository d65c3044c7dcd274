"""What the commands `score` and `rank` write beside their table."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from blindspot_pp.cli.options import file_option, named

if TYPE_CHECKING:
    import pandas as pd

    from blindspot_pp.scales import Scores


@dataclass(frozen=True)
class Extras:
    annotators_output: Annotated[Path | None, file_option("Also write each rater's bias.")] = None
    report: Annotated[Path | None, file_option("Also write a page with a leaderboard.")] = None
    save: Annotated[Path | None, file_option("Also save the result, for load.")] = None

    def write(self, result: "Scores", files: list[Path], level: float, by: Any = None) -> None:
        from blindspot_pp.labels.files import write_table

        if self.save is not None:
            result.save(self.save)
        if self.annotators_output is not None:
            write_table(rounded(result.annotators.reset_index()), self.annotators_output)
        if self.report is not None:
            from blindspot_pp.report import write_report

            title = f"Scores from {named(files)}"
            write_report(result, self.report, by=by, level=level, title=title)


def rounded(table: "pd.DataFrame") -> "pd.DataFrame":
    """Estimates with the digits that the fit has, whatever their scale. Ids stay as they are."""
    estimates = table.select_dtypes(float).columns.difference(["item", "annotator", "group"])
    return table.astype(dict.fromkeys(estimates, "float32"))
