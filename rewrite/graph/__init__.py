"""The dataflow graph: nodes, values, lazy tensors and symbolic sizes. It knows no operator and no format."""
