"""Table file input and output. Each column's format is inferred once, at fit time, and saved in the model.

A file becomes a `RawTable` of text (`files.py`). For a fit, `inference.py` infers each column's format. For a
model, `model_reader.py` applies the saved formats. Both parse the cells with `hornbeam.data.text`.
"""
