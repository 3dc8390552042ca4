"""From a sensor's sentences to the speed of sound of a capture."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noctule
from noctule.cage.air import speed_of_sound
from noctule.recording import array_for, open_recording
from noctule_node import weather
from noctule_node.nmea import NmeaParser
from noctule_protocol.messages import Weather
from tests.capture.rig import NOCTULE, cage_of, save_array, until, write_noise
from tests.capture.serial_ports.sensor import MDA, fake_sensor, sentence
from tests.pru.node import daemon

AIR = Weather(28.5, 71.0, 95.0)


def parsed(*lines: bytes) -> Weather:
    parser = NmeaParser()
    return Weather(**{each.quantity: each.value for line in lines for each in parser.measurements(line)})


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("WIMDA,29.9213,I,,B,-3.5,C,,C,,,,C,,T,,M,,N,,M", Weather(-3.5, None, 101.3252)),
        ("IIMDA,,,,,21.0,C", Weather(21.0)),
        ("WIXDR,C,19.52,C,TempAir,P,1.02481,B,Barometer,H,48.5,P,Humidity", Weather(19.52, 48.5, 102.481)),
        ("IIXDR,P,101325,P,Baro,C,+68.0,F,", Weather(20.0, None, 101.325)),
        ("WIXDR,C,293.15,K,0,P,1009.5,H,0,U,12.0,V,0", Weather(20.0, None, 100.95)),
        ("YXXDR,C,11.0,C,ENV_WATER_T,C,5.0,C,WCHR,C,9.0,C,DewPoint,A,3.0,D,PTCH", Weather()),
        ("WIXDR,C,999.9,C,AIR,H,-1,P,AIR,P,0,B,AIR,C,nan,C,AIR,C,,C,AIR", Weather()),
        ("GPGGA,120000,5100.0,N,00400.0,E,1,08,0.9,5.4,M,46.9,M,,", Weather()),
    ],
)
def test_sentences_give_their_values_in_our_units(body, expected):
    assert parsed(sentence(body)) == expected


def test_damaged_lines_give_nothing_and_harm_no_others():
    assert parsed(MDA.replace(b"28.5", b"23.5")) == Weather()
    assert parsed(b"\xff\x00$WIMDA,28.0" + MDA) == AIR
    assert parsed(MDA, MDA[: MDA.index(b"1.0,,")]) == AIR  # cut short in the humidity
    assert parsed(b"$WIXDR,C,21.5,C,AIR\n") == Weather(21.5)  # a sensor from before checksums


@settings(derandomize=True, database=None)
@given(st.integers(0, len(MDA) - 1), st.binary(max_size=1))
def test_no_damage_to_one_byte_gives_a_wrong_value(place, byte):
    assert parsed(MDA, MDA[:place] + byte + MDA[place + 1 :]) == AIR


def test_of_several_thermometers_it_keeps_to_one():
    lines = [sentence("WIXDR,C,23.3,C,0,C,24.0,C,1,H,50.1,P,0"), sentence("WIXDR,C,41.0,C,2")]
    with fake_sensor(lines) as port, noctule.open_weather(f"{port}@19200") as sensor:
        until(lambda: sensor.latest() == Weather(23.3, 50.1))
        lines.append(sentence("WIXDR,C,22.0,C,TempAir"))
        until(lambda: sensor.latest() == Weather(22.0, 50.1))


def test_readings_lapse_when_it_is_unplugged_and_return_with_it(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(weather, "FRESH_S", 1.0)
    link = tmp_path / "sensor"
    with weather.WeatherSensor(str(link), optional=True) as sensor:
        until(lambda: "cannot be opened" in caplog.text)
        for _ in range(2):
            with fake_sensor([MDA]) as port:
                link.symlink_to(port)
                until(lambda: sensor.latest() == AIR)
                link.unlink()
            until(lambda: sensor.latest() is None)


def test_a_port_that_is_not_there_is_refused_at_once(tmp_path):
    with pytest.raises(noctule.InputError, match="No such file"):
        noctule.open_weather(str(tmp_path / "ttyUSB0"))


def test_two_readers_do_not_steal_each_others_lines():
    with fake_sensor([MDA]) as port, noctule.open_weather(port) as first:
        with pytest.raises(noctule.InputError, match="another program has it"):
            noctule.open_weather(port)
        until(lambda: first.latest() == AIR)


@pytest.mark.parametrize("owner", ["node", "host"])
def test_readings_are_stored_with_the_capture_and_set_the_speed_of_sound(tmp_path, owner):
    wav = write_noise(tmp_path, cage_of(1)) / "node01.wav"
    with fake_sensor([MDA]) as port:
        option = {"node": [], "host": [], owner: [f"--weather={port}"]}
        with daemon(tmp_path, f"--wav={wav}", "--repeat=seamless", *option["node"]) as (array, _):
            arguments = f"--array={save_array(array, tmp_path / 'live.toml')}", f"--out={tmp_path}/night"
            subprocess.run([*NOCTULE, "record", *arguments, "--seconds=2", *option["host"]], check=True)
    array = array_for(tmp_path / "night", None)
    air = open_recording(tmp_path / "night", array).air_at(array, 1.0)
    assert Weather(air.temperature_c, air.humidity_percent, air.pressure_kpa) == AIR
    assert speed_of_sound(air) == pytest.approx(349.9, abs=0.2)  # the array file's 20 °C give 344.0
