import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_told_of_every_package_and_data_file():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    packages = set()
    for name, folder in settings["package-dir"].items():
        for file in (ROOT / folder).rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                packages.add(".".join([name, *file.parent.relative_to(ROOT / folder).parts]))
                assert any(map(file.match, ["*.py", *settings["package-data"]["*"]])), file
    assert sorted(settings["packages"]) == sorted(packages)
