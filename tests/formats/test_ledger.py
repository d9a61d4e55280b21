import sqlite3
import sys
from contextlib import closing

import interruptions
import pytest
from interruptions import snapshots

import tiepoint as tp
from tiepoint.formats import swapping
from tiepoint.formats.ledger import DRAFTS_NAME, LEDGER_NAME, finish_interrupted, locked_folder


def publish(folder, source, files, group="results", **options):
    with locked_folder(folder, **options) as ledger, ledger.publishing(group, source) as drafts:
        for name, text in files.items():
            (drafts / name).parent.mkdir(parents=True, exist_ok=True)
            (drafts / name).write_text(text, "utf-8")


def visible(folder):
    return {name: content.decode() for name, content in interruptions.visible(folder).items()}


def test_a_group_replaces_only_its_own_files(tmp_path):
    (tmp_path / "notes").write_text("mine")
    publish(tmp_path, "1", {"a": "1", "b": "1", "c": "1"})
    (tmp_path / "c").write_text("edited")
    publish(tmp_path, "2", {"a": "2"})
    assert visible(tmp_path) == {"notes": "mine", "a": "2", "c": "edited"}

    with pytest.raises(tp.InputError, match="--overwrite"):
        publish(tmp_path, "3", {"a": "3", "notes": "3"})
    assert visible(tmp_path) == {"notes": "mine", "a": "2", "c": "edited"}
    publish(tmp_path, "3", {"notes": "3"}, overwrite=True)
    assert visible(tmp_path) == {"notes": "3", "c": "edited"}


def test_a_group_is_current_while_its_source_and_files_stand(tmp_path):
    publish(tmp_path, "1", {"a": "1"})
    with locked_folder(tmp_path) as ledger:
        assert ledger.is_current("results", "1")
        assert not ledger.is_current("results", "2") and not ledger.is_current("frames", "1")
        (tmp_path / "a").unlink()
        assert not ledger.is_current("results", "1")


def test_a_full_disk_leaves_the_earlier_files(tmp_path):
    publish(tmp_path, "1", {"a": "1"})
    with (
        pytest.raises(tp.InputError, match="No space"),
        locked_folder(tmp_path) as ledger,
        ledger.publishing("results", "2") as drafts,
    ):
        (drafts / "a").write_text("2")
        raise OSError(28, "No space left on device")
    assert visible(tmp_path) == {"a": "1"}


def test_a_second_run_is_kept_out(tmp_path):
    publish(tmp_path, "1", {"a": "1"})
    with locked_folder(tmp_path), pytest.raises(tp.InputError, match="Another run"):
        publish(tmp_path, "2", {"a": "2"})


def test_another_group_and_the_inputs_are_spared(tmp_path):
    publish(tmp_path, "1", {"a": "1", "b": "1"})
    with pytest.raises(tp.InputError, match="--overwrite"):
        publish(tmp_path, "2", {"a": "2"}, group="export")
    with pytest.raises(tp.InputError, match="destroy the original"):
        publish(tmp_path, "2", {"a": "2"}, inputs=[tmp_path / "b"], overwrite=True)
    assert visible(tmp_path) == {"a": "1", "b": "1"}


MODEL = "sparse/0/cameras.bin", "sparse/0/images.bin"
JOB = (*MODEL, "report.json", "sparse/1/cameras.bin"), (*MODEL, "report.json", "survey/cameras.csv")
EXPORT = (*MODEL, "images/a.jpg", "images/b.jpg"), (*MODEL, "images/a.jpg", "images/c.png")


@pytest.mark.parametrize("names", [JOB, EXPORT], ids=["job", "export"])
@pytest.mark.parametrize("obstacle", ["", "a user's file", "no exchange"])
def test_a_kill_at_any_moment_mixes_nothing_and_is_made_good(tmp_path, monkeypatch, names, obstacle):
    folder, (old, new) = tmp_path / "out", (dict.fromkeys(each, age) for each, age in zip(names, "12", strict=True))
    publish(folder, "1", old)
    theirs = {"sparse/0/project.ini": "mine"} if obstacle == "a user's file" else {}
    for name, text in theirs.items():
        (folder / name).write_text(text, "utf-8")
    if obstacle == "no exchange":
        monkeypatch.setattr(swapping, "exchange", lambda *paths: False)
    with snapshots(folder, tmp_path / "killed") as copies:
        publish(folder, "2", new)
    assert len(copies) >= len(new) and visible(folder) == new | theirs
    for copy in copies:
        files = {name: text for name, text in visible(copy).items() if name not in theirs}
        assert files.items() <= old.items() or files.items() <= new.items()
        if names is EXPORT and files.keys() >= set(MODEL):
            assert files in (old, new)
        if names is JOB and not obstacle and sys.platform == "linux":
            assert files.keys() >= set(MODEL)
        finish_interrupted(copy / "sparse" / "0")
        assert visible(copy) == new | theirs and not (copy / DRAFTS_NAME).exists()
        with locked_folder(copy) as ledger:
            assert ledger.is_current("results", "2")


def test_a_file_that_is_put_in_the_way_after_a_kill_is_spared(tmp_path):
    publish(tmp_path / "out", "1", {"a": "1", "b": "1"})
    with snapshots(tmp_path / "out", tmp_path / "killed") as copies:
        publish(tmp_path / "out", "2", {"a": "2", "b": "2"})
    (copies[1] / "b").write_text("mine", "utf-8")
    finish_interrupted(copies[1])
    assert visible(copies[1]) == {"a": "1", "b": "mine"}
    publish(copies[1], "3", {"a": "3"})


def test_a_damaged_ledger_names_its_remedy_or_does_no_harm(tmp_path, rng):
    publish(tmp_path, "1", {"a": "1"})
    sound, refusals = (tmp_path / LEDGER_NAME).read_bytes(), 0
    places = rng.choice([place for place, byte in enumerate(sound) if byte], 25).tolist()
    for place, bit in [(18, 2), *((place, rng.integers(8)) for place in places)]:  # the first makes it read-only
        flipped = sound[:place] + bytes([sound[place] ^ 1 << bit]) + sound[place + 1 :]
        for damaged in flipped, sound[:place]:
            (tmp_path / LEDGER_NAME).write_bytes(damaged)
            try:
                publish(tmp_path, "1", {"a": "1"})
            except tp.InputError as error:
                assert "--overwrite" in str(error)
                publish(tmp_path, "1", {"a": "1"}, overwrite=True)
                refusals += 1
    assert refusals > 10 and visible(tmp_path) == {"a": "1"}


def test_a_ledger_cannot_point_out_of_its_folder(tmp_path):
    publish(tmp_path / "out", "1", {"a": "1"})
    (tmp_path / "out" / "a").rename(tmp_path / "a")
    with closing(sqlite3.connect(tmp_path / "out" / LEDGER_NAME)) as connection, connection:
        connection.execute("UPDATE files SET name = '../a'")
    publish(tmp_path / "out", "2", {"b": "2"}, overwrite=True)
    assert visible(tmp_path) == {"a": "1", "out/b": "2"}


def test_a_folder_may_have_any_name(tmp_path):
    publish(tmp_path / "50% é #1", "1", {"a": "1"})
    assert (tmp_path / "50% é #1" / LEDGER_NAME).is_file()
