"""The model as a graph of immutable, array-valued nodes, and its batched evaluation."""
