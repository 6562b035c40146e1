"""The summary of devices.py says which instructions really ran."""

import collections

import devices


def cpu_summary(monkeypatch, native):
    """Of a run in which one test of AVX-512 passed."""
    monkeypatch.setattr(devices, "native_arch", lambda: native)
    counts = {("cpu", devices.what_runs("x86-64-v4")): collections.Counter(passed=1)}
    return [text for _, text, _ in devices.summary(counts, ["cpu"])]


def test_avx2_gives_no_pass_for_avx512(monkeypatch):
    assert cpu_summary(monkeypatch, "x86-64-v3") == [
        "1 passed (the schedules of x86-64-v4, as x86-64-v3 code)",
        "NOT RUN: x86-64-v4 code, since this processor lacks AVX-512",
    ]
    assert str(devices.Device("cpu", "cpu", "x86-64-v4")) == "cpu-x86-64-v4-schedules-only"


def test_avx512_gives_one(monkeypatch):
    assert cpu_summary(monkeypatch, "x86-64-v4") == ["1 passed (x86-64-v4 code)"]
    assert str(devices.Device("cpu", "cpu", "x86-64-v4")) == "cpu-x86-64-v4"
