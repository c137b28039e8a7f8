#!/usr/bin/env python3
"""Fails if the protos would break a client of the last release. Run it from the project's root.

The file RELEASES names the releases, since a clone may lack tags and history but never a file.
"""

import re
import subprocess
import sys
from pathlib import Path

RELEASES = Path("RELEASES")


def read_releases() -> dict[str, str]:
    """The commit of each version, oldest first."""
    releases = {}
    text = RELEASES.read_text(encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), start=1):
        if entry := line.partition("#")[0].strip():
            release = re.fullmatch(r"(v\d\S*)\s+([0-9a-f]{40})", entry)
            if not release:
                sys.exit(f"{RELEASES}:{number}: expected vVERSION and a full commit id, in UTF-8")
            releases[release[1]] = release[2]
    return releases


def git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], capture_output=True)


def require_tags_listed(releases: dict[str, str]) -> None:
    # No commit can list itself, so a tag counts from the next one on.
    earlier = ["git", "tag", "--list", "v[0-9]*", "--merged", "HEAD", "--no-contains", "HEAD"]
    for tag in subprocess.check_output(earlier, text=True).split():
        if tag not in releases:
            commit = git("rev-parse", f"{tag}^{{commit}}").stdout.decode().strip()
            sys.exit(f"{RELEASES} lacks a tagged release. Add the line: {tag} {commit}")


def released_protos(version: str, commit: str) -> bytes:
    """A tar archive."""
    if git("cat-file", "-e", commit).returncode != 0:
        git("fetch", "--no-tags", "origin", commit)
    archive = git("archive", commit, "protos")
    if archive.returncode != 0:
        sys.exit(f"Neither this clone nor its origin has the protos of {version}, commit {commit}")
    return archive.stdout


def main() -> int:
    releases = read_releases()
    require_tags_listed(releases)
    if not releases:
        print(f"{RELEASES} names no release yet, so there is nothing to compare with")
        return 0
    version, commit = releases.popitem()
    print(f"Comparing the protos with {version}", flush=True)
    command = ["buf", "breaking", "protos", "--against=-#format=tar,subdir=protos"]
    return subprocess.run(command, input=released_protos(version, commit)).returncode


if __name__ == "__main__":
    sys.exit(main())
