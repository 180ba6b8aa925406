"""The fits that `choose_k` compares, and how a checkpoint keeps them."""

from typing import Any

import numpy as np
from sklearn.base import clone

from hpcclust.data.columns import source_of
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import Stage, State
from hpcclust.engine.estimator import Clusterer
from hpcclust.errors import InputError
from hpcclust.io.labels import LabelShare
from hpcclust.registry import method_name
from hpcclust.studies.labelling import scored_rows

TEXTS = "array of texts"


class Fits:
    """Copies of one estimator for different k, fitted now or restored from a checkpoint."""

    def __init__(self, estimator: Any, X: Any, sample_weight: Any) -> None:
        self._estimator, self._is_ours = estimator, isinstance(estimator, Clusterer)
        self.settings, name = estimator.get_params(deep=False), type(estimator).__name__
        if "n_clusters" not in self.settings:
            raise InputError(f"{name} has no n_clusters to choose")
        if isinstance(X, Dataset) and not self._is_ours:
            raise InputError(f"{name} is not an hpcclust estimator, so it needs an array and not a Dataset")
        del self.settings["n_clusters"]
        self._is_seeded = "random_state" in self.settings
        self.random_state = self.settings.pop("random_state", 0)
        self.settings["method"] = method_name(estimator) if self._is_ours else name
        if self._is_ours and isinstance(X, np.ndarray) and X.dtype.kind == "f":
            X = Dataset.private(X)  # checked once, and its fits join this run
        self.data = scored_rows(clone(estimator)._dataset(X, reset=True) if self._is_ours else X)
        self._input, self._options = X, {} if sample_weight is None else {"sample_weight": sample_weight}
        self._shared: dict[str, Any] = {}
        self.kept: Any = None

    def _unfitted(self, k: int, seed: int) -> Any:
        seeding = {"random_state": seed if self._is_ours else seed % 2**32} if self._is_seeded else {}
        return clone(self._estimator).set_params(n_clusters=k, **seeding)

    def _fitted(self, k: int, seed: int) -> Any:
        model = self._unfitted(k, seed)
        if hasattr(model, "_fit_sharing") and not self._options:
            return model._fit_sharing(self._input, self._shared)
        return model.fit(self._input, **self._options)

    def model(self, k: int, stage: Stage, seed: int) -> Any:
        fresh = []

        def fit(child: Stage) -> State:
            with child.active():
                fresh.append(self._fitted(k, seed))
            return self._stored(fresh[0])

        stored = stage.once(f"k={k}", fit)
        return fresh[0] if fresh else self.restored(k, seed, stored)

    def keep(self, model: Any) -> State:
        self.kept = model
        return self._stored(model)

    def _stored(self, model: Any) -> State:
        """Labels belong to ranks, so they are predicted again on resuming."""
        names = [name for name in vars(model) if name.endswith("_") and name != "labels_"]
        return {name: _packed(getattr(model, name)) for name in names} if self._is_ours else {}

    def _is_constrained(self) -> bool:
        """Whether pairs or known labels may hold rows in other clusters than `predict` gives them."""
        source = source_of(self.data)
        has_pairs = any(self.settings.get(name) is not None for name in ("must_link", "cannot_link"))
        return has_pairs or bool(source and "known" in source.roles)

    def restored(self, k: int, seed: int, stored: State) -> Any:
        if not self._is_ours or self._is_constrained():
            return self._fitted(k, seed)
        model, data = self._unfitted(k, seed), self.data
        vars(model).update(
            _unpacked(stored), _share=LabelShare(data.team, data.start, data.n_rows, source_of(data))
        )
        model.labels_ = model.predict(self._input)
        return model

    def scored_space(self, model: Any) -> Dataset:
        """A method whose rows are not plain coordinates says where its clusters are to be measured."""
        if "space" not in self._shared:
            self._shared["space"] = (
                model._scored_space(self.data) if hasattr(model, "_scored_space") else self.data
            )
        return self._shared["space"]


def _packed(value: Any) -> Any:
    """A checkpoint takes arrays of numbers only, so column names and ids go in as lists."""
    if isinstance(value, dict):
        return {key: _packed(item) for key, item in value.items()}
    return {TEXTS: value.tolist()} if isinstance(value, np.ndarray) and value.dtype.kind in "OU" else value


def _unpacked(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return (
        np.array(value[TEXTS], object)
        if TEXTS in value
        else {key: _unpacked(item) for key, item in value.items()}
    )
