"""A pytest plugin that runs each test with a `device` argument on every device that is present.

@pytest.mark.devices("cuda")    on these devices only
@pytest.mark.cpu_archs(...)     on the CPU, with these architectures too
@pytest.mark.opencl_sample(5)   on OpenCL, this many of the test's cases unless --all-cases is given
@pytest.mark.runs("{arch} ...") for the summary, what a test without a device does with CPU code

The summary counts tests by what they really ran, and names what could not be run.
"""

import collections
import dataclasses
import functools
import json
import os
import random
from pathlib import Path

import pytest

import tenweld
from commands import cli

# A GPU is known by the language of its kernels, so that each of the back ends is run.
LANGUAGES = {"cuda": "ptx", "opencl-c": "opencl-c", "opencl-spirv": "spirv"}
# PoCL 7 has a label of its own, and takes the tests of `opencl-c`. It cannot share a process with
# Debian's PoCL, whose library has the same name, so it runs only when it is asked for.
POCL7 = "opencl-pocl7"
DEFAULT_LABELS = ["cpu", *LANGUAGES]
LABELS = [*DEFAULT_LABELS, POCL7]
OPENCL = ["opencl-c", "opencl-spirv", POCL7]
# The cases of a test without `opencl_sample` that each OpenCL driver runs. Each draws its own.
OPENCL_SAMPLE = 1

ROOT = Path(__file__).resolve().parents[1]
VENDORS = ROOT / ".venv-gpu" / "vendors"
POCL7_VENDORS = ROOT / ".venv-pocl" / "etc" / "OpenCL" / "vendors"
POCL7_MISSING = "PoCL 7 is not installed; ./dev setup installs it where micromamba is on the PATH"

# A processor of one level runs the code of those before it.
X86_LEVELS = {"x86-64-v2": "SSE4.2", "x86-64-v3": "AVX2", "x86-64-v4": "AVX-512"}
# The extension that each level's features need, as `tenweld info` lists it.
X86_FEATURES = {
    "x86-64-v3": {"vnni": "avxvnni"},
    "x86-64-v4": {"vnni": "avx512vnni", "bf16": "avx512bf16", "amx": "amx-int8"},
}


@functools.cache
def this_cpu():
    """It asks the command, so that this process opens no GPU's driver."""
    return json.loads(cli("info", "--json"))["cpu"]


def native_arch():
    """Its level, without features."""
    return this_cpu()["arch"]


def runs_here(arch):
    level, *features = arch.split("+")
    levels = list(X86_LEVELS)
    if level in levels and native_arch() in levels:
        return levels.index(level) <= levels.index(native_arch()) and all(
            X86_FEATURES[level][feature] in this_cpu()["features"] for feature in features
        )
    return arch in ("native", native_arch())


def what_runs(arch):
    """What this processor executes for a test of `arch`. If it lacks that architecture, the test
    compiles the architecture's schedules, and LLVM splits the vectors that are too wide."""
    if runs_here(arch):
        return f"{native_arch() if arch == 'native' else arch} code"
    return f"the schedules of {arch}, as {native_arch()} code"


@dataclasses.dataclass(frozen=True)
class Device:
    label: str
    # As `tenweld.compile` and `--device` take it.
    name: str
    arch: str = "native"

    def __str__(self):
        if self.arch == "native":
            return self.label
        return f"{self.label}-{self.arch}{'' if runs_here(self.arch) else '-schedules-only'}"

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


def choose_opencl_drivers(labels):
    """Call it before the first use of a device. Without a folder from `./dev setup`, the drivers
    are the system's. OCL_ICD_VENDORS overrides all but PoCL 7's folder."""
    if POCL7 in labels and POCL7_VENDORS.is_dir():
        os.environ["OCL_ICD_VENDORS"] = str(POCL7_VENDORS)
    elif VENDORS.is_dir():
        os.environ.setdefault("OCL_ICD_VENDORS", str(VENDORS))


@functools.cache
def find(label):
    """The device or None, and its description or the reason."""
    if label == "cpu":
        return CPU, "this processor"
    machine = tenweld.info()
    if label == POCL7:
        matching = [gpu for gpu in machine.gpus if " PoCL 7." in gpu.driver]
        absence = POCL7_MISSING
    else:
        matching = [gpu for gpu in machine.gpus if gpu.language == LANGUAGES[label]]
        absence = f"no OpenCL device here is given {LANGUAGES[label]}"
    for gpu in matching:
        if not gpu.problem:
            return Device(label, gpu.device), f"{gpu.device}, {gpu.name}, {gpu.driver}"
    reasons = [f"{gpu.device}: {gpu.problem}" for gpu in matching]
    reasons += [missing.reason for missing in machine.missing if label.startswith(missing.api)]
    return None, "; ".join(reasons) or absence


def chosen_labels(config):
    return config.getoption("device") or DEFAULT_LABELS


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
        "runs(text): what the test does with a CPU's code; the test's parameters fill the braces",
    ]:
        config.addinivalue_line("markers", line)
    labels = chosen_labels(config)
    if POCL7 in labels and len(set(labels) & set(OPENCL)) > 1:
        raise pytest.UsageError(f"{POCL7} cannot share a run with another OpenCL device")
    choose_opencl_drivers(labels)
    in_ci = ["opencl-c", "opencl-spirv"] if os.environ.get("CI") == "true" else []
    for label in config.getoption("device") or in_ci:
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
    if "opencl-c" in allowed:
        allowed = [*allowed, POCL7]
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
            for text in marker_arguments(item, "runs", []):
                parameters = item.callspec.params if hasattr(item, "callspec") else {}
                item.user_properties += [("device", "cpu"), ("runs", text.format(**parameters))]
            if not config.getoption("device"):
                yield item
        elif device := item.callspec.params["device"]:
            item.user_properties.append(("device", device.label))
            if device.is_cpu:
                item.user_properties.append(("runs", what_runs(device.arch)))
            groups[item.parent.nodeid, item.originalname, device.label].append(item)
    for (_, name, label), cases in groups.items():
        (count,) = marker_arguments(cases[0], "opencl_sample", [OPENCL_SAMPLE])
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


def summary(counts, labels):
    """Lines of a label, a text, and whether it tells of something that did not run. `counts` has
    the outcomes for each label and, on the CPU, for each kind of code."""
    for label in labels:
        device, text = find(label)
        rows = sorted((runs or text, tally) for (of, runs), tally in counts.items() if of == label)
        if not device:
            yield label, f"SKIPPED: {text}", True
        elif not rows:
            yield label, f"no tests ({text})", False
        for runs, tally in rows:
            yield label, f"{', '.join(f'{n} {what}' for what, n in tally.items())} ({runs})", False
        for arch, name in X86_LEVELS.items() if label == "cpu" else []:
            if not runs_here(arch):
                yield label, f"NOT RUN: {arch} code, since this processor lacks {name}", True
    if labels == DEFAULT_LABELS and POCL7_VENDORS.is_dir():
        yield POCL7, f"NOT RUN: it has a run of its own, pytest --device={POCL7}", True
    elif labels == DEFAULT_LABELS:
        yield POCL7, f"SKIPPED: {POCL7_MISSING}", True


def pytest_terminal_summary(terminalreporter, config):
    counts = collections.defaultdict(collections.Counter)
    for outcome in ["passed", "failed", "error", "skipped"]:
        for report in terminalreporter.getreports(outcome):
            # A test may say what it ran with `record_property("runs", ...)`. The last one counts.
            properties = dict(getattr(report, "user_properties", []))
            if "device" in properties:
                counts[properties["device"], properties.get("runs")][outcome] += 1
    if not counts:
        return
    terminalreporter.section("devices")
    for label, text, is_gap in summary(counts, chosen_labels(config)):
        terminalreporter.line(f"{label:13} {text}", yellow=is_gap)
