"""The steps by which a tree grows. `steps.py` exposes them to Python, and the builders call them.

sample     A training row, or a fraction of one, at a node. A node's samples are contiguous in a buffer.
rank       A value's index among its column's distinct values. Missing values rank last.
key        `rank << 32 | position`, where the position is a sample's index in its node.
bin        The sums over a node's samples that share one value of a column.

A column is searched in one of two forms. While a node has many more samples than the column has values, it is a
*histogram* of bins. Otherwise it is *sorted keys*, which stable partitions keep in order from then on.
"""
