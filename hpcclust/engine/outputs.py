"""What a fitted model gives besides labels: readable centres, sampled rows, and files."""

import contextlib
import numbers
import os
import weakref
from typing import Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.columns import source_of
from hpcclust.data.dataset import Dataset
from hpcclust.data.sample import Sample, draw_sample
from hpcclust.engine.intake import TakesTables
from hpcclust.errors import InputError
from hpcclust.io.csv_output import write_csv
from hpcclust.io.labels import LabelShare
from hpcclust.io.results import write_result
from hpcclust.parallel.team import Team
from hpcclust.registry import method_name

ROW_NUMBERS = ("medoid_indices_", "item_indices_", "leaf_indices_")  # these must count dropped rows too


class GivesOutputs(TakesTables):
    """What a fit leaves in attributes that end in "_" is saved."""

    def _tie_to_input(self, X: Any, data: Dataset) -> None:
        """Collective. Note where the new labels belong, and where rows for a report can be had."""
        source = source_of(data)
        self._share: LabelShare | None = LabelShare(data.team, data.start, data.n_rows, source)
        self._fitted_on = None
        if source:
            self.sample_ = self._draw_sample(data, self.labels_, with_medoids=True)._asdict()
            for name in ROW_NUMBERS if source.n_dropped else ():
                if hasattr(self, name):
                    with data.team.together():
                        setattr(self, name, source.input_numbers(getattr(self, name)))
        else:
            # Sampling waits for a save or a plot, so that a small fit does not pay for it.
            with contextlib.suppress(TypeError):
                self._fitted_on = weakref.ref(X)

    def centers_table(self) -> dict[str, list[Any]]:
        """The centres by column, in the user's names, units and categories. `pandas.DataFrame` takes it."""
        schema = self.input_schema()
        columns = zip(*schema.readable(self.cluster_centers_), strict=True)
        return dict(zip(schema.names, map(list, columns), strict=True))

    def save_centers(self, path: str | os.PathLike[str]) -> None:
        """Write `centers_table` as CSV, a line for each cluster. Collective after a fit of a Dataset."""
        table, team = self.centers_table(), self._team
        rows = ([cluster, *row] for cluster, row in enumerate(zip(*table.values(), strict=True)))
        write_csv(path, ["cluster", *table], rows, team, self.run_["input"].get("files", []))

    def sample(self, X: Any = None) -> Sample | None:
        """Some rows of every cluster: of X if given, else of the fitted data. Collective for a Dataset.

        A fit of a file keeps them. An array is sampled when first needed, and gives None if it is gone.
        """
        self._require_fit()
        if X is not None:
            data = self._fitted_dataset(X)
            return self._draw_sample(data, data.per_row(self._labeller(data), np.int32))
        if not hasattr(self, "sample_"):
            X = self._fitted_on() if getattr(self, "_fitted_on", None) else None  # type: ignore[misc]
            if not self._share or self._share.team.any(X is None):
                return None
            if (data := self._dataset(X)).n_local != len(self.labels_):
                return None
            self.sample_ = self._draw_sample(data, self.labels_, with_medoids=True)._asdict()
        return Sample(**self.sample_)

    def _draw_sample(self, data: Dataset, labels: Array, with_medoids: bool = False) -> Sample:
        medoids = getattr(self, "medoid_indices_", ()) if with_medoids else ()
        return draw_sample(data, labels, self.cluster_centers_, self._categorical_columns(data), medoids)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the labels and the model as HDF5, or the labels alone to a name that ends in .csv or .tsv.

        Collective after a fit of a Dataset.
        """
        self._require_fit()
        if self._share is None:
            raise InputError("this copy of the model cannot place its labels in the input; save the original")
        self.sample()
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        parameters = self.get_params(deep=False)
        if not isinstance(parameters.get("random_state"), numbers.Integral | None):
            parameters["random_state"] = self.seed_
        write_result(path, method_name(self), parameters, fitted, self._share)

    @property
    def _team(self) -> Team:
        """The ranks that share the labels."""
        return self._share.team if self._share else Team()

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_fitted_on", None)
        if share := state.get("_share"):
            # Neither a communicator nor the input can be pickled.
            is_tied = share.team.size > 1 or share.id_name or share.n_input_rows > share.n_rows
            state["_share"] = None if is_tied else share._replace(source=None)
        return state
