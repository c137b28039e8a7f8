"""The check that the protos still suit the clients of the last release."""

import shutil
import subprocess
import sys

import pytest
from harness import ROOT
from scratch_git import commit_all, git

PROTO = 'syntax = "proto3";\npackage a;\nmessage Request {{ {} }}\n'


def change_fields(repository, fields):
    (repository / "protos/a.proto").write_text(PROTO.format(fields))
    return commit_all(repository)


def release(repository, version):
    with (repository / "RELEASES").open("a") as file:
        file.write(f"{version} {git(repository, 'rev-parse', 'HEAD')}\n")
    commit_all(repository)


def check(repository):
    command = [sys.executable, ROOT / "tools/check_breaking.py"]
    result = subprocess.run(command, cwd=repository, capture_output=True, text=True)
    return result.returncode == 0, result.stdout + result.stderr


def assert_refused(repository, complaint):
    passed, output = check(repository)
    assert not passed
    assert complaint in output


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "origin/protos").mkdir(parents=True)
    shutil.copy(ROOT / "protos/buf.yaml", tmp_path / "origin/protos")
    (tmp_path / "origin/RELEASES").write_text("# A comment\n")
    change_fields(tmp_path / "origin", "string name = 1;")
    return tmp_path / "origin"


def test_it_says_when_there_is_no_release(repository):
    passed, output = check(repository)
    assert passed
    assert "no release yet" in output


def test_a_field_may_be_added_but_once_released_must_stay(repository):
    release(repository, "v0.9.0")
    change_fields(repository, "string name = 1; int32 size = 2;")
    assert check(repository) == (True, "Comparing the protos with v0.9.0\n")
    release(repository, "v0.10.0")
    change_fields(repository, "string name = 1;")
    assert_refused(repository, '"size"')


def test_a_shallow_clone_fetches_the_release_or_fails(repository, tmp_path):
    release(repository, "v0.1.0")
    change_fields(repository, "int32 name = 1;")
    for clone in ("connected", "alone"):
        git(tmp_path, "clone", "--quiet", "--depth=1", "--no-tags", repository.as_uri(), clone)
    assert_refused(tmp_path / "connected", "changed type")
    git(tmp_path / "alone", "remote", "remove", "origin")
    assert_refused(tmp_path / "alone", "Neither this clone nor its origin")


def test_a_tag_must_be_listed_by_the_next_commit(repository):
    tagged = git(repository, "rev-parse", "HEAD")
    git(repository, "tag", "--message=Release", "v0.1.0")
    assert check(repository)[0]
    commit_all(repository)
    assert_refused(repository, f"Add the line: v0.1.0 {tagged}")


def test_the_list_may_come_from_any_editor_but_a_bad_line_is_named(repository):
    line = f"v0.1.0\t{git(repository, 'rev-parse', 'HEAD')} \r\n"
    (repository / "RELEASES").write_text(line, encoding="utf-8-sig")
    assert check(repository) == (True, "Comparing the protos with v0.1.0\n")
    for content in (line.encode("utf-16"), b"v0.1.0 main\n"):
        (repository / "RELEASES").write_bytes(content)
        assert_refused(repository, "RELEASES:1")
