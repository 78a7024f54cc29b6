"""Measurements for the manual. Run each as `python -m benchmarks.NAME`, with nothing else running."""
