"""Rebuilds a saved result, whichever version of the file format it is in."""

from dataclasses import replace
from typing import Any

from blindspot_pp.aggregation.methods.auto.tempering import Tempered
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
    content["audit"] = content["item_model"] = None
    setting["exact_unseen"] = setting.pop("exact_strangers")
    if content["parameters"]["type"] == "tempered":
        _upgrade_auto(content["method"]["fields"], content["parameters"])
    details = {"posterior": content["posterior"], "dependence": fit.pop("echoes")}
    fit["details"] = {name: value for name, value in details.items() if value is not None}


def _upgrade_auto(settings: dict[str, Any], parameters: dict[str, Any]) -> None:
    """The same probabilities, from a table whose last column held each label's range."""
    del settings["prior_stress"]
    for name, default in ("anchor", 0.4), ("overlap", 0.65), ("exponent", 0.8):
        if settings[name] == default:
            del settings[name]
    old = parameters["fields"]
    plain = Tempered.plain(old["table"][:, :-1], old["log_prior"], old["repeat_correlation"])
    temperature = old["prior_volume"], 1, old["overlap"], old["exponent"]
    parameters["fields"] = vars(plain.with_temperature(old["table"][:, -1], *temperature))
