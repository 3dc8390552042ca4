import pytest

from noctule_protocol import keys


def test_a_key_is_made_once_and_kept_private(tmp_path):
    path = tmp_path / "new" / "host.key"
    pair = keys.load_or_make(path)
    assert keys.load_or_make(path) == pair
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]
    assert pair.secret not in repr(pair)


def test_a_key_that_others_can_read_is_refused(tmp_path):
    keys.load_or_make(tmp_path / "key")
    (tmp_path / "key").chmod(0o640)
    with pytest.raises(keys.KeyFileError, match="chmod 600"):
        keys.load(tmp_path / "key")


@pytest.mark.parametrize("text", ["", "short", "#" * 40, "é" * 40, " " * 39 + "a"])
def test_what_is_no_key(text):
    assert not keys.is_key(text)
