from importlib.metadata import version as installed_version

project = "ammd"
release = installed_version("ammd")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "benchmarks/tables"]
html_theme = "furo"
html_show_copyright = False
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_mock_imports = ["torch"]
autodoc_default_options = {"exclude-members": "set_fit_request, set_predict_request, set_score_request"}
