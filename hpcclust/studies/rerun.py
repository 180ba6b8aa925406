"""The command that repeats a fit."""

import csv
import io
import shlex
from typing import Any

import numpy as np

from hpcclust.data.options import LISTS
from hpcclust.io.tree import to_json
from hpcclust.registry import method_name

MAX_SHOWN_VALUES = 1000  # of an array among the settings


def rerun(model: Any) -> tuple[str, bool]:
    """A shell command and True; or for rows that came from no file, a line of Python and False."""
    settings, given, ks = _settings(model), model.run_["input"], _ks(model)
    seed = settings.pop("random_state", None)
    is_long = any(np.size(value) > MAX_SHOWN_VALUES for value in settings.values())
    has_own_weights = given.get("weighted") and "weights" not in given.get("options", {})
    if "options" not in given or is_long or has_own_weights:
        settings |= {} if seed is None else {"random_state": seed}
        shown = {
            name: name if np.size(value) > MAX_SHOWN_VALUES else repr(_plain(value))
            for name, value in settings.items()
        }
        call = f"hc.{type(model).__name__}({', '.join(f'{name}={value}' for name, value in shown.items())})"
        weights = ", sample_weight=weights" if has_own_weights else ""
        if ks:
            return f"hc.choose_k({call}, X, {ks}, criterion={model.k_criterion_!r}{weights})", False
        return f"{call}.fit(X{weights})", False

    words = ["mpirun", "-n", str(model.run_["ranks"])] * (model.run_["ranks"] > 1)
    words += ["hpcclust", "fit", *given["files"], "--method", method_name(model)]
    n_clusters = settings.pop("n_clusters", None)
    if ks:
        is_run = ks == list(range(ks[0], ks[-1] + 1))
        words += ["-k", f"{ks[0]}:{ks[-1]}" if is_run else ",".join(map(str, ks))]
        words += ["--criterion", model.k_criterion_]
    elif n_clusters:
        words += ["-k", str(n_clusters)]
    words += [] if seed is None else ["--seed", str(seed)]
    for name, value in given["options"].items():
        words += _option(name, value)
    for name, value in settings.items():
        words += ["--set", f"{name}={value if isinstance(value, str) else to_json(value)}"]
    return shlex.join([*words, "-o", "repeated.h5"]), True


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _ks(model: Any) -> list[int]:
    return model.k_scores_["k"].tolist() if hasattr(model, "k_scores_") else []


def _settings(model: Any) -> dict[str, Any]:
    """Those that differ from the defaults, with the seed as drawn and the steps that there was time for."""
    settings, defaults = model.get_params(deep=False), type(model)().get_params(deep=False)
    if "random_state" in settings:
        settings["random_state"] = model.seed_
    if getattr(model, "stopped_by_", None) == "time_limit" and not _ks(model):
        settings.update(time_limit=None, max_iter=model.n_iter_)
    return {
        name: value
        for name, value in settings.items()
        if to_json(value) != to_json(defaults[name]) or (name == "n_clusters" and value)
    }


def _option(name: str, value: Any) -> list[str]:
    option = f"--{name.replace('_', '-')}"
    if name == "header":
        return [option, "yes" if value else "no"]
    if value is True:
        return [option]
    if name in LISTS:
        csv.writer(line := io.StringIO(), lineterminator="").writerow(value)
        value = line.getvalue()
    return [f"{option}={value}"] if str(value).startswith("-") else [option, str(value)]
