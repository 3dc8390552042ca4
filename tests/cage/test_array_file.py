import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from noctule import InputError
from noctule.cage.air import Air
from noctule.cage.array import Array, Volume
from noctule.cage.array_file import array_to_toml, load_array, parse_array
from noctule.cage.clusters import wind_sd_of
from noctule.recording.streams import measured_air

BOARD = "[[0.0, 0.05, 0.01], [0.0, -0.04, 0.02], [0.0, 0.0, -0.05]]"
TEXT = f"""
[air]
temperature_c = 24
humidity_percent = 60

[volume]
min_m = [0, 0, 0]
max_m = [7.0, 5.0, 3.0]

[response]
angle_deg = [0, 90]
angle_db = [0, -9]

[[nodes]]
name = "east"
position_m = [0.5, 0.4, 0.8]
azimuth_deg = 30.0
elevation_deg = 8.0
roll_deg = -5
microphones_m = {BOARD}
sync_channel = 2

[[nodes]]
name = "wést"
position_m = [6.5, 0.4, 0.9]
microphones_m = {BOARD}
sync_channel = 4
microphone_delays_s = [1e-7, 0, -1e-7]
host_key_file = "host.key"
[nodes.response]
frequency_hz = [0, 100000]
frequency_db = [0, -3]

[[distances]]
between = ["east", "wést"]
distance_m = 6.002
"""


def test_keys_and_defaults(tmp_path):
    (tmp_path / "a.toml").write_text(TEXT.replace("\n", "\r\n"), encoding="utf-8-sig")
    array = load_array(tmp_path / "a.toml")
    east, west = array.nodes
    assert (east.channels, west.channels) == ((1, 3, 4), (1, 2, 3))
    assert (east.position_sd_m, east.angle_sd_deg, array.air.temperature_sd_c) == (0.05, 4.0, 2.0)
    assert east.rotation == pytest.approx(Rotation.from_euler("ZYX", [30, -8, -5], degrees=True).as_matrix())
    assert (east.response.gain_db(5e4, 45), west.response.gain_db(5e4, 45)) == (-4.5, -6.0)
    assert west.host_key_file == tmp_path / "host.key"
    assert array.distances[0].distance_m == 6.002


@pytest.mark.parametrize("text", [TEXT, "channel,x,y,z,sd\n4,0,0,0,0.1\n1,1,0,0,\n2,0,1,0,0.002"])
def test_writing_and_reading_change_nothing(tmp_path, text):
    (tmp_path / "array").write_text(text, encoding="utf-8")
    array = load_array(tmp_path / "array", band_hz=(2e4, 9e4), speed_of_sound=340.123456789)
    assert repr(parse_array(array_to_toml(array), "again")) == repr(array)


def test_the_wind_is_read_written_and_kept_beside_weather_readings():
    array = parse_array(TEXT.replace("[air]", "[air]\nwind_m_s = [2, -0.5, 0]\nwind_sd_m_s = 0.3"), "a.toml")
    for air in (parse_array(array_to_toml(array), "again").air, measured_air(array.air, {"temperature_c": 9})):
        assert (air.wind_m_s, air.wind_sd_m_s) == ((2, -0.5, 0), 0.3)
    assert "wind" not in array_to_toml(parse_array(TEXT, "a.toml"))


@pytest.mark.parametrize(
    ("stated", "corner", "sd_m_s"),
    [(None, (30, 20, 5), 0), (None, (30, 20, 6), 1.5), (None, None, 1.5), (0.0, None, 0), (0.4, (7, 5, 3), 0.4)],
)
def test_an_unstated_wind_is_still_in_a_room_and_a_breeze_in_the_open(stated, corner, sd_m_s):
    volume = corner and Volume(np.zeros(3), np.array(corner))
    assert wind_sd_of(Array((), Air(wind_sd_m_s=stated), volume)) == sd_m_s


def test_options_override_the_file(tmp_path):
    (tmp_path / "a.toml").write_text(TEXT, encoding="utf-8")
    array = load_array(tmp_path / "a.toml", volume=(8, 0, 0, 0, 6, 2), speed_of_sound=338)
    assert np.array_equal([array.volume.min_m, array.volume.max_m], [[0, 0, 0], [8, 6, 2]])
    assert (array.air.speed_of_sound_m_s, array.air.temperature_c) == (338, 24)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("azimuth_deg", "azimut_deg", "'azimut_deg' in node east. Write azimuth_deg"),
        ("position_m = [0.5", "position = [0.5", "'position' in node east. Write position_m"),
        ("[[nodes]]", "[[node]]", "unknown key 'node'. Write nodes"),
        ("[air]", "[Air]", "Write air"),
        ("distance_m", "band_hz = [1, 2]\ndistance_m", "belongs at the top"),
        ("position_m = [0.5, 0.4, 0.8]", "", "position_m is missing in node east"),
        ("[0.5, 0.4, 0.8]", "[0,5, 0,4, 0,8]", "decimal points"),
        ("[0.5, 0.4, 0.8]", "[500, 400, 800]", "millimetres"),
        ("[0.5, 0.4, 0.8]", "[50, 40, 80]", "millimetres"),
        ("[0.5, 0.4, 0.8]", "[0.5, nan, 0.8]", "finite"),
        (BOARD, "[[0, 50, 10], [0, -40, 20], [0, 0, -50]]", "microphones_m of east.*millimetres"),
        ("[7.0, 5.0, 3.0]", "[7000, 5000, 3000]", "volume.*millimetres"),
        ("[7.0, 5.0, 3.0]", "[7.0, 5.0, 0]", "differ in x, y and z"),
        ("= 24", "= 297", "temperature_c is 297.*unit"),
        ("humidity_percent = 60", "pressure_kpa = 1013", "pressure_kpa is 1013.*unit"),
        ("humidity_percent = 60", "wind_m_s = [30, 0, 0]", "wind_m_s is 30 m/s.*unit"),
        ("humidity_percent = 60", "wind_m_s = 2", "wind_m_s in .air.*x, y, z"),
        ("humidity_percent = 60", "wind_m_s = [2, 1]", "wind_m_s in .air.*x, y, z"),
        ("humidity_percent = 60", "wind_sd_m_s = -1", "wind_sd_m_s in .air.*greater"),
        ("30.0", "30°", "not valid TOML.*line 17"),
        ("30.0", '"30"', "azimuth_deg in node east.*number"),
        ('name = "wést"', 'name = "East"', "2 nodes are called east"),
        ('name = "east"', 'name = "../east"', "cannot be that of a file"),
        ("sync_channel = 2", "sync_channel = 6", "make 4 channels"),
        ("sync_channel = 2", "sync_channel = 0", "sync_channel in node east"),
        ("sync_channel = 2", "sync_channel = 2\nchannels = [1, 2, 3]", "one channel twice"),
        ("[1e-7, 0, -1e-7]", "[0]", "1 values for 3 microphones"),
        ("[0, -9]", "[0]", "same length"),
        ('["east", "wést"]', '["east", "north"]', "east and north"),
        ("[0.0, -0.04, 0.02]", "[0.0, 0.05, 0.01]", "same place"),
        (TEXT, "", "no nodes"),
        (TEXT, "[nodes]\nname = 'a'", "double brackets"),
        (TEXT, "nodes = [1]", "node 1"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(right, wrong, message):
    with pytest.raises(InputError, match=message):
        parse_array(TEXT.replace(right, wrong, 1), "a.toml")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"volume": (0, 0, 0, 7000, 5000, 3000)}, "^--volume.*millimetres"),
        ({"band_hz": (20, 100)}, "^--band.*20000 100000"),
        ({"band_hz": (9e4, 2e4)}, "^--band.*low end"),
        ({"speed_of_sound": 343000}, "^--speed-of-sound"),
        ({"speed_of_sound": float("nan")}, "^--speed-of-sound"),
    ],
)
def test_a_wrong_option_is_blamed(tmp_path, option, message):
    (tmp_path / "a.toml").write_text(TEXT, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        load_array(tmp_path / "a.toml", **option)
