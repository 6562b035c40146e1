"""The compile cache. A hit keeps an entry's inode, and a miss replaces it."""

import os
import subprocess

import pytest

import tenweld
from commands import cli


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TENWELD_CACHE_MB")
    return tmp_path / "cache"


def inodes(cache):
    return {path.name: path.stat().st_ino for path in cache.iterdir()}


@pytest.mark.devices("cpu", "cuda", "opencl-c")
def test_hit_gives_the_same_file(device, cache, lookup, tmp_path):
    device.compile(lookup.path).save(tmp_path / "miss.twm")
    (entry,) = cache.iterdir()
    os.utime(entry, (0, 0))
    before = inodes(cache)
    device.compile(lookup.path).save(tmp_path / "hit.twm")
    assert inodes(cache) == before
    assert entry.stat().st_mtime > 0
    assert (tmp_path / "hit.twm").read_bytes() == (tmp_path / "miss.twm").read_bytes()


def test_other_weights_share_the_code_but_are_used(cache, lookup, make_lookup):
    tenweld.compile(lookup.path)
    other = make_lookup(1)
    other.check(tenweld.compile(other.path))
    assert len(inodes(cache)) == 1


def test_whatever_changes_the_code_has_its_own_entry(cache, lookup, tmp_path):
    tenweld.compile(lookup.path)
    lookup.check(tenweld.compile(lookup.path, dims={"seq": 5}))
    lookup.check(tenweld.compile(lookup.path, arch="x86-64-v2"))
    # The command has a compiler of its own, which counts as another build.
    cli("compile", lookup.path, "-o", tmp_path / "model.twm")
    assert len(inodes(cache)) == 4


def test_constant_in_a_kernel_is_part_of_the_key(cache, tmp_path):
    for addend in [1.0, 1.0 + 2**-52]:
        (tmp_path / "add.mlir").write_text(
            f"""tw.graph(%x: f64[1]) {{
              %c = tw.constant f64 = {addend!r}
              %y = tw.map add %x, %c : f64[1], f64 -> f64[1]
              tw.output ["y"] %y : f64[1]
            }}"""
        )
        assert tenweld.compile(tmp_path / "add.mlir").run({"x": [0.0]})["y"][0] == addend


@pytest.mark.parametrize("damage", ["emptied", "cut", "flipped", "another's"])
def test_damaged_entry_is_rebuilt(damage, cache, lookup):
    tenweld.compile(lookup.path, dims={"seq": 2})
    (other,) = cache.iterdir()
    tenweld.compile(lookup.path)
    (entry,) = set(cache.iterdir()) - {other}
    good = entry.read_bytes()
    versions = {
        "emptied": b"",
        "cut": good[:-100],
        "flipped": good[:500] + bytes([good[500] ^ 1]) + good[501:],
        "another's": other.read_bytes(),
    }
    entry.write_bytes(versions[damage])
    lookup.check(tenweld.compile(lookup.path))
    assert entry.read_bytes() == good


def test_oldest_entries_make_room_and_other_files_stay(cache, lookup, monkeypatch):
    monkeypatch.setenv("TENWELD_CACHE_MB", "1")
    cache.mkdir(0o700)
    for time, name in enumerate(["notes.txt", "old.twcode", "recent.twcode"]):
        (cache / name).write_bytes(bytes(600_000))
        os.utime(cache / name, (time, time))
    tenweld.compile(lookup.path)
    assert len(inodes(cache)) == 3
    assert not (cache / "old.twcode").exists()


def test_processes_share_the_folder(cache, lookup, twm, tmp_path):
    outputs = [tmp_path / f"{number}.twm" for number in range(4)]
    commands = [["tenweld", "compile", lookup.path, "-o", output] for output in outputs]
    assert [process.wait() for process in list(map(subprocess.Popen, commands))] == [0] * 4
    assert {output.read_bytes() for output in outputs} == {twm}
    assert len(inodes(cache)) == 1


def test_folder_that_cannot_be_made_turns_it_off(cache, lookup, monkeypatch):
    cache.write_text("a file")
    for folder in [cache, cache / "below"]:
        monkeypatch.setenv("TENWELD_CACHE_DIR", str(folder))
        lookup.check(tenweld.compile(lookup.path))
    assert cache.read_text() == "a file"


def test_folder_that_others_can_write_to_is_not_used(cache, lookup):
    cache.mkdir()
    cache.chmod(0o777)
    tenweld.compile(lookup.path)
    assert not inodes(cache)


def test_default_folder_and_switch(cache, lookup, monkeypatch):
    monkeypatch.delenv("TENWELD_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setenv("TENWELD_CACHE_MB", "lots")
    with pytest.raises(tenweld.UsageError, match='TENWELD_CACHE_MB is "lots"'):
        tenweld.compile(lookup.path)
    monkeypatch.setenv("TENWELD_CACHE_MB", "0")
    tenweld.compile(lookup.path)
    assert not cache.exists()
    monkeypatch.delenv("TENWELD_CACHE_MB")
    tenweld.compile(lookup.path)
    assert len(inodes(cache / "tenweld")) == 1


@pytest.mark.parametrize("unusable", ["", "relative"])
def test_nothing_is_cached_in_the_working_folder(unusable, cache, lookup, tmp_path, monkeypatch):
    working = tmp_path / "working"
    working.mkdir()
    monkeypatch.chdir(working)
    monkeypatch.delenv("TENWELD_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", unusable)
    for home in unusable, str(cache):
        monkeypatch.setenv("HOME", home)
        tenweld.compile(lookup.path)
        assert not inodes(working)
    assert len(inodes(cache / ".cache" / "tenweld")) == 1


def test_only_the_owner_can_write_an_entry_that_is_used(cache, lookup):
    umask = os.umask(0o002)
    try:
        tenweld.compile(lookup.path)
        (entry,) = cache.iterdir()
        assert entry.stat().st_mode & 0o777 == 0o600
        entry.chmod(0o664)
        before = inodes(cache)
        tenweld.compile(lookup.path)
    finally:
        os.umask(umask)
    assert inodes(cache) != before
    assert entry.stat().st_mode & 0o777 == 0o600
