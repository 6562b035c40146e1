"""A pytest plugin that runs each test with a `device` argument on every device that is present.

@pytest.mark.devices("cuda")    on these devices only
@pytest.mark.cpu_archs(...)     on the CPU, with these architectures too
@pytest.mark.opencl_sample(5)   on OpenCL, this many of the test's cases unless --all-cases is given
"""

import collections
import dataclasses
import functools
import os
import random

import pytest

import tenweld

# A GPU is known by the language of its kernels, so that each of the back ends is run.
LANGUAGES = {"cuda": "ptx", "opencl-c": "opencl-c", "opencl-spirv": "spirv"}
LABELS = ["cpu", *LANGUAGES]
OPENCL = ["opencl-c", "opencl-spirv"]


@dataclasses.dataclass(frozen=True)
class Device:
    label: str
    # As `tenweld.compile` and `--device` take it.
    name: str
    arch: str = "native"

    def __str__(self):
        return self.label if self.arch == "native" else f"{self.label}-{self.arch}"

    @property
    def is_cpu(self):
        return self.label == "cpu"

    @property
    def options(self):
        """For the `tenweld` command."""
        return [f"--device={self.name}", f"--arch={self.arch}"]

    def compile(self, source, **options):
        return tenweld.compile(source, device=self.name, arch=self.arch, **options)


CPU = Device("cpu", "cpu")


@functools.cache
def find(label):
    """The device or None, and its description or the reason."""
    if label == "cpu":
        return CPU, "this processor"
    machine = tenweld.info()
    matching = [gpu for gpu in machine.gpus if gpu.language == LANGUAGES[label]]
    for gpu in matching:
        if not gpu.problem:
            return Device(label, gpu.device), f"{gpu.device}, {gpu.name}, {gpu.driver}"
    reasons = [f"{gpu.device}: {gpu.problem}" for gpu in matching]
    reasons += [missing.reason for missing in machine.missing if label.startswith(missing.api)]
    return None, "; ".join(reasons) or f"no OpenCL device here is given {LANGUAGES[label]}"


def chosen_labels(config):
    return config.getoption("device") or LABELS


def pytest_addoption(parser):
    group = parser.getgroup("devices")
    group.addoption(
        "--device",
        action="append",
        choices=LABELS,
        help="run only this device's execution tests; it must be present (may be repeated)",
    )
    group.addoption(
        "--all-cases",
        action="store_true",
        help="run every case on OpenCL, not a sample; its drivers compile slowly",
    )


def pytest_configure(config):
    for line in [
        "devices(*labels): run on these devices only",
        "cpu_archs(*archs): on the CPU, also run with these architectures",
        "opencl_sample(count): on OpenCL, run this many cases unless --all-cases is given",
    ]:
        config.addinivalue_line("markers", line)
    required = config.getoption("device") or (OPENCL if os.environ.get("CI") == "true" else [])
    for label in required:
        device, reason = find(label)
        if not device:
            raise pytest.UsageError(f"the device {label} is required, but is missing: {reason}")


def marker_arguments(node, name, default):
    marker = node.get_closest_marker(name)
    return marker.args if marker else default


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    allowed = marker_arguments(metafunc.definition, "devices", LABELS)
    archs = marker_arguments(metafunc.definition, "cpu_archs", [])
    devices = [find(label)[0] for label in chosen_labels(metafunc.config) if label in allowed]
    if CPU in devices:
        devices += [dataclasses.replace(CPU, arch=arch) for arch in archs]
    # pytest would report a test without any device as skipped, so None stands in until `select`.
    metafunc.parametrize("device", [each for each in devices if each] or [None], ids=str)


def select(items, config):
    groups = collections.defaultdict(list)
    for item in items:
        if "device" not in item.fixturenames:
            if not config.getoption("device"):
                yield item
        elif device := item.callspec.params["device"]:
            item.user_properties.append(("device", device.label))
            groups[item.parent.nodeid, item.originalname, device.label].append(item)
    for (_, name, label), cases in groups.items():
        (count,) = marker_arguments(cases[0], "opencl_sample", [len(cases)])
        if label in OPENCL and count < len(cases) and not config.getoption("all_cases"):
            yield from random.Random(f"{name} {label}").sample(cases, count)
        else:
            yield from cases


# After -k has had its say, so that a case that was asked for by name is run.
@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    kept = set(select(items, config))
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def pytest_terminal_summary(terminalreporter, config):
    counts = collections.defaultdict(collections.Counter)
    for outcome in ["passed", "failed", "error", "skipped"]:
        for report in terminalreporter.getreports(outcome):
            counts[dict(getattr(report, "user_properties", [])).get("device")][outcome] += 1
    if not counts.keys() & set(LABELS):
        return
    terminalreporter.section("devices")
    for label in chosen_labels(config):
        device, text = find(label)
        tally = ", ".join(f"{count} {outcome}" for outcome, count in counts[label].items())
        line = f"{tally or 'no tests'} ({text})" if device else f"SKIPPED: {text}"
        terminalreporter.line(f"{label:13} {line}", yellow=not device)
