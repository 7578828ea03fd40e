"""Fractional instances: giving a child its share of the samples that are missing its parent's split value.

A child gets them only when it is grown, which bounds memory. They are copied, with its own samples, to the free
end of the buffer:

    | a a a a | b b | ? |  free        becomes        | a a a a | . . | ? | b b ?/3 |  free
"""

from typing import Annotated

import numpy as np

from hornbeam.data.schema import Array
from hornbeam.engine.records import OPEN_NODE, SampleBuffer, Samples
from hornbeam.utils.jit import Record, inline, linked


@inline
def _merge_keys(node_keys: Array, shared: Array, merged: Array) -> None:
    """Merge two arrays of sorted keys into `merged`, offsetting the positions in `shared` by `len(node_keys)`."""
    shift = len(node_keys)
    a = b = 0
    last_a = len(node_keys) - 1
    last_b = len(shared) - 1
    while a <= last_a and b <= last_b:  # from both ends at once, since each step depends on the previous one
        node_key = node_keys[np.uint32(a)]
        shared_key = shared[np.uint32(b)] + shift
        merged[np.uint32(a + b)] = min(node_key, shared_key)
        a += node_key < shared_key
        b += node_key >= shared_key
        if a > last_a or b > last_b:
            break
        node_key = node_keys[np.uint32(last_a)]
        shared_key = shared[np.uint32(last_b)] + shift
        merged[np.uint32(last_a + last_b + 1)] = max(node_key, shared_key)
        last_a -= node_key > shared_key
        last_b -= node_key <= shared_key
    for i in range(a, last_a + 1):
        merged[np.uint32(i + b)] = node_keys[np.uint32(i)]
    for i in range(b, last_b + 1):
        merged[np.uint32(i + a)] = shared[np.uint32(i)] + shift


@inline
def _copy_samples(source: Samples, start: int, stop: int, share: float, target: Samples, offset: int) -> None:
    for i in range(stop - start):
        source_index = np.uint64(start + i)
        target_index = np.uint64(offset + i)
        target.rows[target_index] = source.rows[source_index]
        target.targets[target_index] = source.targets[source_index]
        if len(source.weights):
            target.weights[target_index] = source.weights[source_index] * share
            target.counts[target_index] = source.counts[source_index] * share


@linked
def copy_node_samples(
    node: Annotated[Record, OPEN_NODE], source: SampleBuffer, first_keys: int, target: SampleBuffer, offset: int
) -> None:
    """Copy the samples and share of `node` to `offset` in `target`, with keys from `first_keys` on. Update `node`."""
    n_node_samples = node.stop - node.start
    _copy_samples(source.samples, node.start, node.stop, 1.0, target.samples, offset)
    _copy_samples(
        source.samples, node.missing_start, node.missing_stop, node.share, target.samples, offset + n_node_samples
    )
    for slot in range(first_keys, len(source.keys)):
        keys = source.keys[slot]
        _merge_keys(
            keys[node.start : node.stop], keys[node.missing_start : node.missing_stop], target.keys[slot][offset:]
        )
    node.start = offset
    node.stop = offset + n_node_samples + node.missing_stop - node.missing_start
    node.missing_start = node.missing_stop = 0


@inline
def count_node_samples(node: Record) -> int:
    return int(node.stop - node.start + node.missing_stop - node.missing_start)


@inline
def gather_fractional_samples(node: Record, buffer: SampleBuffer, first_keys: int) -> bool:
    """Make the samples and the share of `node` contiguous. Return False if `buffer` lacks the capacity."""
    original_start = node.start
    size = count_node_samples(node)
    if node.free + size > len(buffer.samples.rows):
        return False
    for offset in (node.free, original_start):
        copy_node_samples(node, buffer, first_keys, buffer, offset)
        if not node.replaces_parent:
            node.free += size
            break
    return True
