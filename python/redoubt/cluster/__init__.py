"""Sessions on a Ray cluster. Ray decides where each runs, and is imported only when needed."""

from redoubt.cluster.cluster import Cluster

__all__ = ["Cluster"]
