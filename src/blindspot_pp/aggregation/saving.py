"""Takes a result apart for the file format, and puts it together again."""

import os
from dataclasses import fields, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from blindspot_pp.aggregation.choices import MultiResult
from blindspot_pp.aggregation.methods import METHODS
from blindspot_pp.aggregation.problem import Fit
from blindspot_pp.aggregation.result import Result
from blindspot_pp.aggregation.setting import Setting
from blindspot_pp.labels.table import Labels
from blindspot_pp.storage import write_archive

# A file holds only these keys, so it cannot choose what is imported.
_PARAMETERS = {
    "votes": "blindspot_pp.aggregation.votes:Votes",
    "dawid-skene": "blindspot_pp.aggregation.em:DawidSkene",
    "tempered": "blindspot_pp.aggregation.auto.tempering:Tempered",
}


def save(result: Result | MultiResult, path: str | os.PathLike[str]) -> None:
    write_archive(path, "result", _parts(result))


def restore(content: dict[str, Any]) -> Result | MultiResult:
    data = Labels(**content["labels"])
    if "by_class" in content:
        parts: Any = dict(
            zip(data.classes.tolist(), map(restore, content["by_class"]), strict=True)
        )
        return MultiResult(replace(data, choices={c: p.data for c, p in parts.items()}), parts)
    fit = Fit(
        **content["fit"],
        parameters=_built(content["parameters"], _PARAMETERS),
        posterior=content["posterior"] and _posterior_from(content["posterior"]),
    )
    setting = Setting(annotators=data.annotators, classes=data.classes, **content["setting"])
    return Result(data, setting, content["gold"], _built(content["method"], METHODS), fit)


def _parts(result: Result | MultiResult) -> dict[str, Any]:
    labels = _fields(result.data, but=("choices",))
    if isinstance(result, MultiResult):
        return {"labels": labels, "by_class": [_parts(part) for part in result.by_class.values()]}
    fit, method = result.fit, result.method
    arrays = {name: np.asarray(a) for name, a in fit.parameters._asdict().items()}  # type: ignore[attr-defined]
    return {
        "method": {"type": _key(method, METHODS), "fields": _fields(method)},
        "labels": labels,
        "setting": _fields(result.setting, but=("annotators", "classes")),
        "gold": result.gold,
        "fit": _fields(fit, but=("parameters", "posterior")),
        "parameters": {"type": _key(fit.parameters, _PARAMETERS), "fields": arrays},
        "posterior": None if fit.posterior is None else fit.posterior.to_dict(data="array"),
    }


def _fields(record: Any, but: tuple[str, ...] = ()) -> dict[str, Any]:
    return {f.name: getattr(record, f.name) for f in fields(record) if f.name not in but}


def _key(value: object, table: dict[str, str]) -> str:
    path = f"{type(value).__module__}:{type(value).__name__}"
    for key, listed in table.items():
        if listed == path or (
            path.startswith(listed.split(":")[0]) and resolve_name(listed) is type(value)
        ):
            return key
    raise TypeError(
        f"cannot save a result that rests on your own {type(value).__name__}, since opening it "
        "would run your code; save result.to_xarray() instead"
    )


def _built(parts: dict[str, Any], table: dict[str, str]) -> Any:
    return resolve_name(table[parts["type"]])(**parts["fields"])


def _posterior_from(parts: dict[str, Any]) -> Any:
    import xarray as xr

    return xr.Dataset.from_dict(parts)
