"""Sphinx configuration."""

import havok_sklearn

project = "havok_sklearn"
release = havok_sklearn.__version__
copyright = "2026, the havok_sklearn developers"

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
default_role = "code"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,RegressorMixin,_SetOutputMixin,Warning,"
    "Pipeline",
    "exclude-members": "set_fit_request,set_predict_request,set_score_request,"
    "get_metadata_routing",
}
numpydoc_show_class_members = False
html_theme_options = {"page_width": "1150px"}
