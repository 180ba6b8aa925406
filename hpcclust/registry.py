"""The methods by name. Adding one takes a line here; nothing is imported until it is used."""

import importlib
from typing import Any

METHODS = {
    "kmeans": "partition.kmeans.KMeans",
    "kmedoids": "partition.kmedoids.KMedoids",
    "ant": "swarm.hybrid.ants.AntColony",
    "cuckoo": "swarm.hybrid.cuckoo.CuckooSearch",
    "gsa": "swarm.hybrid.gravity.GravitationalSearch",
    "fuzzy": "partition.fuzzy.FuzzyCMeans",
    "kprototypes": "partition.kprototypes.KPrototypes",
    "kernel": "partition.kernel_kmeans.KernelKMeans",
    "agglomerative": "hierarchy.agglomerative.Agglomerative",
    "lumer-faieta": "ants.lumer_faieta.LumerFaieta",
    "antclass": "ants.antclass.AntClass",
    "anttree": "ants.anttree.AntTree",
    "antclust": "ants.antclust.AntClust",
    "foraging": "ants.foraging.AntForaging",
}


def resolve(path: str) -> Any:
    module, _, name = f"hpcclust.{path}".rpartition(".")
    return getattr(importlib.import_module(module), name)


def method_name(estimator: object) -> str:
    """The name of an estimator's method; a user's subclass goes by its parent's, or else by its own."""
    names = {f"hpcclust.{path}": name for name, path in METHODS.items()}
    lineage = (f"{kind.__module__}.{kind.__name__}" for kind in type(estimator).__mro__)
    return next((names[path] for path in lineage if path in names), type(estimator).__name__)
