import os
import stat

import pytest

from pymc_conjoint.io.atomic import replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, modes and pipes")


def write(path, text):
    with replacing(path) as temporary:
        temporary.write_text(text)


def test_the_file_changes_only_when_writing_has_finished(tmp_path):
    target = tmp_path / "table.csv"
    target.write_text("old")
    with replacing(str(target)) as temporary:
        temporary.write_text("new")
        assert temporary.suffix == ".csv"
        assert target.read_text() == "old"
    assert target.read_text() == "new"
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    def fail_half_way(path):
        with replacing(path) as temporary:
            temporary.write_text("half")
            raise failure

    target = tmp_path / "table.csv"
    target.write_text("old")
    for path in (target, tmp_path / "new.csv"):
        with pytest.raises(failure):
            fail_half_way(path)
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


@posix_only
def test_permissions_are_the_old_files_or_those_of_any_new_file(tmp_path):
    plain = tmp_path / "plain.csv"
    plain.touch()
    target = tmp_path / "table.csv"
    write(target, "first")
    assert target.stat().st_mode == plain.stat().st_mode
    target.chmod(0o640)
    write(target, "second")
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


@posix_only
def test_a_link_stays_a_link(tmp_path):
    target = tmp_path / "table.csv"
    target.write_text("old")
    link = tmp_path / "latest.csv"
    link.symlink_to(target)
    write(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"


@posix_only
def test_a_pipe_is_written_directly(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with replacing(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()


def test_a_place_that_cannot_hold_the_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no folder .*absent"):
        write(tmp_path / "absent" / "table.csv", "new")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write(tmp_path, "new")
