"""Saved models: folders, pickles and ONNX files, and the migrations of their formats."""
