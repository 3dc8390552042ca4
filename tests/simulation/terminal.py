"""Running a command as a user would, without the cost of a new process."""

from click.testing import CliRunner

from noctule.commands import main


def noctule(*arguments, fails=False):
    """The output. Any exception but a message for the user is raised."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.output
