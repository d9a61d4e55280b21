import math

import pytest

import tiepoint as tp
from tiepoint.formats.control import read_control
from tiepoint.geometry.reference_systems import reference_system

CLEAN = "EPSG:32611\n235269.88 3811198.11 -2.5 1353.51 860.17 a.jpg g1\n235262.54 3811203.5 7 302 375.21 b.JPG g2\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "gcp_list.txt").write_bytes(text.encode())
        control = read_control(tmp_path / "gcp_list.txt")
        return control.crs, [(mark.label, mark.position, mark.pixel, mark.photo) for mark in control.marks]

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(" ", "\t").replace("\n", "\t\r\n"),
        CLEAN.replace(" ", "   ").replace("88   ", "88\t"),
        CLEAN.replace(" ", ", ").replace("32611", "32611,,,,,,"),
        CLEAN.replace(" ", ";").replace(".88", ",88").replace(".21", ",21"),
        "\ufeff# a comment\n\n2024 survey, north field\n" + CLEAN.replace("11\n", "11\nx y z u v image label\n") + "\n",
        CLEAN.replace("g1", "g1 0.02 extra"),
        CLEAN.replace(" ", "\t").replace("\tg", " g"),
        CLEAN.replace("a.jpg g1", '"a.jpg" "g1"').replace("EPSG:32611", "'EPSG:32611'"),
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == (
        "EPSG:32611",
        [
            ("g1", (235269.88, 3811198.11, -2.5), (1354.01, 860.67), "a.jpg"),
            ("g2", (235262.54, 3811203.5, 7), (302.5, 375.71), "b.JPG"),
        ],
    )


def test_unlabelled_marks_are_grouped_by_position(read):
    _, marks = read("WGS84 UTM 11N\n1 2 NaN 3 4 my photo.jpg\n5 6 7 3 4 b.jpg\n1.0 2 nan 8 9 b.jpg")
    assert [label for label, *_ in marks] == ["point-1", "point-2", "point-1"]
    assert math.isnan(marks[0][1][2]) and marks[0][3] == "my photo.jpg"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no marks"),
        (CLEAN.replace(" 302 ", " "), "line 3"),
        (CLEAN.replace("235269.88", "235269.8B"), "line 2"),
        (CLEAN.replace("235269.88", "#VALUE!"), "line 2"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(tp.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("extras", "labels"),
    [
        (["GCP 1", "GCP 2", "GCP 1"], ["GCP 1", "GCP 2", "GCP 1"]),
        (["0.02 0.05"] * 3, ["point-1", "point-2", "point-1"]),
        (["m1", "m2", "m3"], ["m1", "m2", "m1"]),
        (["", "7", "6"], ["6", "7", "6"]),
        (["g", "g", "g"], ["g", "g (2)", "g"]),
    ],
)
def test_marks_are_grouped_by_position_whatever_their_labels(read, extras, labels):
    rows = "1 2 3 4 5 a.jpg {}\n7 8 9 4 5 a.jpg {}\n1 2 3 6 7 b.jpg {}".format(*extras)
    crs, marks = read(rows)
    assert crs is None and [label for label, *_ in marks] == labels


def test_a_label_with_two_positions_is_pointed_out(tmp_path):
    (tmp_path / "gcp.txt").write_text(CLEAN.replace("g2", "g1"))
    assert "g1 has another position on line 3" in read_control(tmp_path / "gcp.txt").warnings[0]


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("'+proj=utm +zone=16 +datum=WGS84 +units=m +no_defs'", 32616),
        ('"+proj=utm +zone=16 +datum=WGS84"', 32616),
        ("+datum=WGS84 +zone=16 +proj=utm +south", 32716),
        ("+no_defs +proj=utm +zone=16 +datum=WGS84", 32616),
        ("WGS84 UTM 16", 32616),
        ("WGS84 UTM 15T", 32615),
        ("WGS84 UTM 15S", 32715),
        ("wgs84 utm 56H", 32756),
        ("WGS 84 / UTM zone 16N", 32616),
        ("epsg 2056", 2056),
    ],
)
def test_headers(read, header, code):
    assert reference_system(read(CLEAN.replace("EPSG:32611", header))[0]).to_epsg() == code


def test_a_damaged_file_is_read_or_refused(read, rng):
    refused = 0
    for _ in range(500):
        letters = list(CLEAN)
        for place in rng.integers(len(letters), size=rng.integers(1, 6)):
            letters[place] = "".join(rng.choice([*"\n\t\r\0 ,;\"'#.-e9é", "nan", "1e999"], rng.integers(3)))
        try:
            assert all(math.isfinite(sum(pixel)) for _, _, pixel, _ in read("".join(letters))[1])
        except tp.InputError:
            refused += 1
    assert 50 < refused < 450
