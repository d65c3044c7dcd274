"""Rebuilds a saved result, whichever version of the file format it is in."""

from dataclasses import replace
from typing import Any

from blindspot_pp.aggregation.multilabel import MultiResult
from blindspot_pp.aggregation.questions import QuestionResults
from blindspot_pp.aggregation.results.result import Result
from blindspot_pp.aggregation.results.saving import from_content
from blindspot_pp.labels.table import Labels


def restore(content: dict[str, Any], version: int) -> Any:
    if "by_question" in content:
        each = (restore(part, version) for part in content["by_question"])
        return QuestionResults(dict(zip(content["questions"], each, strict=True)))
    if "by_class" in content:
        data = Labels(**content["labels"])
        results = (restore(part, version) for part in content["by_class"])
        parts: Any = dict(zip(data.classes.tolist(), results, strict=True))
        return MultiResult(replace(data, choices={c: p.data for c, p in parts.items()}), parts)
    if version == 1:
        _upgrade_version_1(content)
    return Result(*from_content(content))


def _upgrade_version_1(content: dict[str, Any]) -> None:
    setting, fit = content["setting"], content["fit"]
    content["audit"] = None
    setting["exact_unseen"] = setting.pop("exact_strangers")
    if "prior_volume" in (arrays := content["parameters"]["fields"]):
        arrays["prior_range"] = arrays.pop("prior_volume")
    details = {"posterior": content["posterior"], "dependence": fit.pop("echoes")}
    fit["details"] = {name: value for name, value in details.items() if value is not None}
