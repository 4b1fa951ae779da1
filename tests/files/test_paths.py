import pytest

from archivesift.files.paths import is_directory, is_file, list_directory, path_exists, walk_directory
from tests.permissions import deny_access


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/c.txt").touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    return tmp_path


@pytest.mark.parametrize("function", [path_exists, is_file, is_directory, list_directory])
def test_a_forbidden_path_raises_and_an_absent_one_does_not(tree, function):
    assert not any(function(tree / name) for name in ("absent", "a/b/c.txt/absent"))
    with deny_access(tree / "a"), pytest.raises(PermissionError):
        function(tree / "a/b")


def test_checks_tell_files_from_directories(tree):
    checks = (path_exists, is_file, is_directory)
    assert [check(tree / "a/b/c.txt") for check in checks] == [True, True, False]
    assert [check(tree / "a/loop") for check in checks] == [True, False, True]


def test_a_listing_is_sorted_and_filtered(tree):
    assert list_directory(tree / "a") == [tree / "a/b", tree / "a/loop"]
    assert list_directory(tree / "a", "l*") == [tree / "a/loop"]


def test_a_walk_follows_no_link_and_raises_on_a_forbidden_subdirectory(tree):
    assert list(walk_directory(tree)) == [tree / name for name in ("a", "a/b", "a/b/c.txt", "a/loop")]
    with deny_access(tree / "a/b"), pytest.raises(PermissionError):
        list(walk_directory(tree))
