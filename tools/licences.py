"""Collects the licence texts of what a wheel holds, from the conda packages that it was built with."""

import json
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

PREFIX = Path(sys.prefix)
# These leave no file of their own in the wheel.
COMPILED_IN = {
    "cli11": "headers",
    "compiler-rt22_linux-64": "start-up code and arithmetic",
    "libboost-headers": "headers",
    "nanobind": "sources",
    "nlohmann_json": "headers",
    "onnxruntime-cpp": "headers",
    "pytorch": "the schemas of its operators",
    "range-v3": "headers",
    "torchvision": "the schemas of its operators",
}
# GCC's libraries come with their exception to the GPL, but without the GPL itself, which this package has.
GPL = ("binutils_impl_linux-64", "COPYING3")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: list[str]
    # Its folder in conda's cache, which has the texts that are not installed.
    source: Path

    def texts(self) -> dict[Path, Path]:
        """Each licence text, by the name that it gets in the wheel."""
        if not self.source.is_dir():
            sys.exit(f"conda's cache no longer has the licence of {self.name}. Delete {PREFIX}, and try again.")
        folder = self.source / "info" / "licenses"
        texts = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
        installed = (Path(file) for file in self.files if re.search(r"^share/licenses/|/ThirdPartyNotices", file))
        return texts | {Path(path.name): PREFIX / path for path in installed}


def installed_packages() -> dict[str, Package]:
    records = (json.loads(path.read_text()) for path in (PREFIX / "conda-meta").glob("*.json"))
    return {
        each["name"]: Package(
            each["name"], each["version"], each.get("license", ""), each["files"], Path(each["extracted_package_dir"])
        )
        for each in records
    }


def collect(libraries: Iterable[str], into: Path) -> None:
    """Writes a folder for each package, and an index. `libraries` are file names as the environment has them."""
    packages = installed_packages()
    owners = {Path(file).name: package.name for package in packages.values() for file in package.files}
    uses = {name: [use] for name, use in COMPILED_IN.items()}
    for library in sorted(libraries):
        uses.setdefault(owners[library], []).append(library)

    index = ["This wheel holds parts of these conda-forge packages. Each has a folder here with its licence.", ""]
    for name in sorted(uses):
        package = packages[name]
        texts = package.texts()
        if not texts:
            sys.exit(f"The package {name} has no licence text, so it cannot go into the wheel.")
        if package.licence.startswith("GPL-3"):
            texts[Path(GPL[1])] = packages[GPL[0]].texts()[Path(GPL[1])]
        for short_name, path in texts.items():
            (into / name / short_name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, into / name / short_name)
        index.append(f"{name} {package.version} ({package.licence}): {', '.join(uses[name])}")
    (into / "INDEX.txt").write_text("\n".join(index) + "\n")
