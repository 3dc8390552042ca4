"""The Debian package, its overlay and the units."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from noctule_node.pru.firmware import IMAGES
from tests.deploy.armhf import output, python_in, tree_for
from tests.pru.bench import CODES, codes
from tests.pru.emulator.board import EmulatedBoard
from tests.pru.emulator.converter import Converter
from tests.pru.node import daemon, first_frames
from tests.pru.toolchain import PROJECT

pytestmark = pytest.mark.system

# What the overlay needs of a BeagleBone's tree. Mainline has two cells a pad.
BOARD_TREE = """/dts-v1/;
/ {
    #address-cells = <1>;
    #size-cells = <1>;
    am33xx_pinmux: pinmux { #pinctrl-cells = <2>; };
    pruss_tm: subsystem { status = "disabled"; pru0: core { }; };
};
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("package")
    output(PROJECT / "deploy/build-package", folder)
    (built,) = folder.glob("noctule-node_*_all.deb")
    return built


def test_the_package_streams_from_the_firmware_on_debians_armhf_python(package, tmp_path):
    tree = shutil.copytree(tree_for(package), tmp_path / "armhf", symlinks=True)
    output("dpkg-deb", "--extract", package, tree)
    probe = "import platform, noctule_node as it; print(platform.machine(), it.__file__)"
    machine, module = output(*python_in(tree), "-c", probe).split()
    assert machine == "armv7l" and "dist-packages" in module
    shutil.copy(tree / "etc/noctule/node.toml", tmp_path)
    command = [*python_in(tree), str(tree / "usr/bin/noctule-node")]
    with EmulatedBoard(tmp_path / "board", Converter(codes)) as board, board.running():
        with daemon(tmp_path, f"--board-root={board.root}", command=command) as (array, process):
            assert np.array_equal(first_frames(array, 5000), CODES[:5000])
        assert process.returncode == 0
    for image in IMAGES:
        assert (tree / "usr/lib/firmware" / image.name).read_bytes() == image.read_bytes()
    shutil.rmtree(tree)


def test_the_overlay_merges_and_has_the_wiring_and_the_ring(package, tmp_path):
    output("dpkg-deb", "--extract", package, tmp_path)
    base, merged = tmp_path / "base.dtb", tmp_path / "merged.dtb"
    subprocess.run(["dtc", "--symbols", "--out", base], input=BOARD_TREE, text=True, check=True)
    output("fdtoverlay", "--input", base, "--output", merged, tmp_path / "usr/lib/firmware/NOCTULE.dtbo")

    def cells(node: str, name: str) -> str:
        return output("fdtget", "--type", "x", merged, node, name).strip()

    ring, group = "/reserved-memory/noctule-ring@90000000", "/pinmux/noctule/noctule-pins"
    assert (cells(ring, "reg"), cells(ring, "no-map")) == ("90000000 1a00000", "")
    assert cells(group, "pinctrl-single,pins") == "190 26 194 26 198 26 3c 26 19c 5 1a4 5 34 6 30 6 1a0 5 164 2f"
    assert cells("/pinmux/noctule", "#pinctrl-cells") == "1"
    assert cells("/subsystem/core", "pinctrl-0") == cells(group, "phandle")
    assert output("fdtget", merged, "/subsystem", "status") == "okay\n"


def test_dpkg_enables_service_and_overlay_and_a_purge_undoes_both(package, tmp_path):
    for folder in ("boot", "var/lib/dpkg"):
        (tmp_path / folder).mkdir(parents=True)
    boot, link = (
        tmp_path / "boot/uEnv.txt",
        tmp_path / "etc/systemd/system/multi-user.target.wants/noctule-node.service",
    )
    boot.write_text("uname_r=6.12.0-bone\n")
    forced = "--force-depends,script-chrootless,not-root,bad-path"
    dpkg = ["dpkg", f"--root={tmp_path}", f"--log={tmp_path}/log", forced]
    output(*dpkg, "--install", package)
    assert "NOCTULE.dtbo" in boot.read_text() and link.is_symlink()
    output(*dpkg, "--purge", "noctule-node")
    assert boot.read_text() == "uname_r=6.12.0-bone\n" and not link.is_symlink()


@pytest.mark.parametrize("name", ["noctule-node.service", "noctule-host.service"])
def test_systemd_has_no_complaint_about_a_unit(name, tmp_path):
    text = (PROJECT / "deploy" / name).read_text()
    program = text.partition("ExecStart=")[2].split()[0]
    (tmp_path / name).write_text(text.replace(program, "/bin/true"))  # it is not installed here
    command = ["systemd-analyze", "verify", "--man=no", tmp_path / name]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HOME": str(tmp_path)})
    assert result.returncode == 0 and name not in result.stderr, result.stderr
    assert "Restart=always" in text
