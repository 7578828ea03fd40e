"""Fitting on a Dask cluster.

One pass sketches the columns, a second codes them compactly, and the tree then grows a level per pass:
workers add up histograms, and the engine's steps search them. Every task is a pure function of the table and
of the tree so far, so Dask can redo any of them after a worker is lost.
"""

from hornbeam.utils.extras import require_extra

with require_extra("dask"):
    import distributed  # noqa: F401
