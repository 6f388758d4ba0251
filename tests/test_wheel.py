import subprocess
import sys
import zipfile

import pytest

from tests.grids import REPOSITORY


@pytest.mark.slow
def test_the_wheel_holds_what_is_shipped_and_plans_the_quickstart(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    package = tmp_path / "site/idiomgrid"
    parts = ("*.yaml", "sweeps/*", "published/*", "readers/*.*")
    shipped = [path for part in parts for path in REPOSITORY.glob(f"benchmarks/{part}")]
    assert [path for path in shipped if not (package / path.relative_to(REPOSITORY)).is_file()] == []
    assert (package / "report/html/page.js").is_file()

    # Planning reads the starter corpus and each of its pictures.
    script = "import idiomgrid.cli as cli, idiomgrid.spec.shipped as s; print(s.SHIPPED); cli.main(['plan'])"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "site", text=True)
    assert output.startswith(str(package / "benchmarks"))
    assert "5 cells" in output
