import re
import subprocess
import sys

import click
from click.testing import CliRunner

from noctule.commands import GROUPS, main


def test_every_command_is_in_exactly_one_group():
    grouped = [name for names in GROUPS.values() for name in names]
    assert sorted(grouped) == sorted(main.list_commands(click.Context(main)))


def test_help_lists_the_groups_in_order_with_whole_summaries():
    listing = CliRunner().invoke(main, ["--help"]).output.partition("Set up:")[2]
    assert re.findall(r"^(\S.*):$", listing, re.M) == ["Record", "Analyse", "Publish"]
    assert re.findall(r"^  (\S+)", listing, re.M) == [name for names in GROUPS.values() for name in names]
    assert "..." not in listing


def test_help_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "noctule", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports and "numpy" not in imports
