"""Sphinx's settings for the manual."""

project = "phiblas"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_mock_imports = ["autograd", "torch"]
napoleon_use_param = napoleon_use_rtype = False
