"""A tree of Debian's armhf packages for qemu-user. It needs no root, no chroot and no change to this machine's apt."""

import hashlib
import os
import platform
import subprocess
import tempfile
from pathlib import Path


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def tree_for(package: Path, suite: str | None = None) -> Path:
    """The package's dependencies, unpacked and cached. They come from this machine's mirror, by default its release."""
    own_suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    suite, depends = suite or own_suite, output("dpkg-deb", "--field", package, "Depends").strip()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "noctule"
    tree = cache / f"armhf-{suite}-{hashlib.sha256(depends.encode()).hexdigest()[:8]}"
    if tree.exists():
        return tree
    wanted = f"Release: {own_suite}", "Component: main"
    mirror = output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", *wanted).split()[0]
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        work = Path(folder)
        for part in ("lists/partial", "archives/partial", "none", "tree"):
            (work / part).mkdir(parents=True)
        (work / "status").touch()
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (work / "sources.list").write_text(f"deb [signed-by={keyring}] {mirror} {suite} main\n")
        settings = {
            "APT::Architecture": "armhf",
            "APT::Architectures": "armhf",
            "Acquire::Languages": "none",
            "Dir::State": work,
            "Dir::State::status": work / "status",
            "Dir::Cache": work,
            "Dir::Etc::SourceList": work / "sources.list",
            "Dir::Etc::SourceParts": work / "none",
        }
        apt = ["apt-get", "--quiet", *(f"--option={name}={value}" for name, value in settings.items())]
        output(*apt, "update", "--error-on=any")
        output(*apt, "satisfy", "--yes", "--download-only", "--no-install-recommends", depends)
        for archive in (work / "archives").glob("*.deb"):
            output("dpkg-deb", "--extract", archive, work / "tree")
        if not (work / "tree/lib").exists():
            (work / "tree/lib").symlink_to("usr/lib")
        (work / "tree").rename(tree)
    return tree


def python_in(tree: Path) -> list[str]:
    """The command for Python on an emulated BeagleBone processor, isolated from this machine's Python packages."""
    return ["qemu-arm", "-cpu", "cortex-a8", "-L", str(tree), str(tree / "usr/bin/python3"), "-I"]
