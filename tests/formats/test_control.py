import math

import pytest

import tiepoint as tp
from tiepoint.formats.control import read_control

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
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == (
        "EPSG:32611",
        [
            ("g1", (235269.88, 3811198.11, -2.5), (1353.51, 860.17), "a.jpg"),
            ("g2", (235262.54, 3811203.5, 7), (302, 375.21), "b.JPG"),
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
        (CLEAN.partition("\n")[2], "coordinate reference system"),
        (CLEAN.replace(" 302 ", " "), "line 3"),
        (CLEAN.replace("235269.88", "235269.8B"), "line 2"),
        (CLEAN.replace("235269.88", "#VALUE!"), "line 2"),
        (CLEAN.replace("g2", "g1"), "line 2 and another on 3"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(tp.InputError, match=message):
        read(text)
