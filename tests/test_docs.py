import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_give_finite_images(page):
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    tensors = [value for value in names.values() if isinstance(value, names["torch"].Tensor)] or names["images"]
    assert all(tensor.isfinite().all() for tensor in tensors)


@pytest.mark.skipif(not (ROOT / ".ci").is_dir() or not shutil.which("bash"), reason="needs the repository and bash")
def test_the_readme_that_goes_to_pypi_has_no_relative_link(tmp_path):
    readme = shutil.copy(ROOT / "README.md", tmp_path)
    subprocess.run(["bash", ROOT / ".ci/absolute-links", "https://example.org/r", "abc", readme], check=True)
    links = re.findall(r"\]\((.*?)\)", Path(readme).read_text())
    assert all(link.startswith("https://") for link in links)
    for kind, path in (("raw", "docs/before-after.jpg"), ("blob", "docs/method.md")):
        assert any(f"/{kind}/" in link and link.endswith(path) for link in links)
