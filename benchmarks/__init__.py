"""Speed, as ratios taken side by side, and the fits of the cost models. Run each as `python -m benchmarks.NAME`."""
