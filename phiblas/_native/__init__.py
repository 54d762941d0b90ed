"""The compiled modules, built from src_pyx/."""
