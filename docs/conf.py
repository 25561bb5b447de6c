"""Sphinx settings. The build runs the gallery, and needs no network."""

from importlib.metadata import version as installed

project = "deepinv-curvpnp"
copyright = "2027, the deepinv-curvpnp contributors"
release = installed(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.viewcode", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["_build", "tables"]
myst_heading_anchors = 2

autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
autodoc_inherit_docstrings = False

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_sourcelink = False
html_sidebars = {"**": []}
html_theme_options = {"header_links_before_dropdown": 4}

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"demo_",
    "ignore_pattern": r"before_after\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "abort_on_example_error": True,
}
