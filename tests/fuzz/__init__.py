"""Differential fuzzing: drawn calls of every function, against NumPy in wider precision."""
