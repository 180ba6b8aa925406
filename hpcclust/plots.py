"""Plots that return matplotlib figures. docs/report.md lists them."""

from hpcclust.studies.ant_plots import plot_grid, plot_tree
from hpcclust.studies.cluster_plots import plot_clusters, plot_profiles, plot_silhouettes, plot_sizes
from hpcclust.studies.comparison_plot import plot_comparison
from hpcclust.studies.dendrogram import dendrogram
from hpcclust.studies.run_plots import plot_convergence, plot_k_scores, plot_timings

__all__ = [
    "dendrogram",
    "plot_clusters",
    "plot_comparison",
    "plot_convergence",
    "plot_grid",
    "plot_k_scores",
    "plot_profiles",
    "plot_silhouettes",
    "plot_sizes",
    "plot_timings",
    "plot_tree",
]
