import pytest

import tiepoint as tp
from tiepoint.formats.ledger import locked_folder


def publish(folder, source, files, **options):
    with locked_folder(folder, **options) as ledger, ledger.publishing("results", source) as drafts:
        for name, text in files.items():
            (drafts / name).write_text(text)


def visible(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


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
