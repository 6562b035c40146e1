"""Guard bytes catch a kernel that writes outside its memory, and name its launch."""

import numpy as np
import pytest

import tenweld
from commands import cli

# The compiler refuses an offset that it can prove wrong. These move one of 17 elements outside.
PAST_END = "d0 + (d0 mod 17) floordiv 16"
BEFORE_START = "d0 - ((d0 + 16) mod 17) floordiv 16"


def chain(folder, middle="d0", last="d0"):
    """Three launches. The second stores into a slot at `middle`, and the third into the output."""
    kernels = [
        f"""tw.kernel @{name}(%in0: u8) -> (%out0: u8) over [n] {{
          %0 = tw.load %in0[d0] : u8
          %1 = tw.map {fn} %0 : u8
          tw.store %1, %out0[{offset}] : u8
        }}"""
        for name, fn, offset in [
            ("one", "not", "d0"),
            ("two", "neg", middle),
            ("three", "abs", last),
        ]
    ]
    graph = """tw.graph(%x: u8[n]) {
      %0 = tw.launch @one(%x) : u8[n] -> u8[n] loc("first")
      %1 = tw.launch @two(%0) : u8[n] -> u8[n] loc("second")
      %2 = tw.launch @three(%1) : u8[n] -> u8[n] loc("third")
      tw.output ["y"] %2 : u8[n]
    }"""
    (folder / "chain.mlir").write_text("\n".join([*kernels, graph]))
    return folder / "chain.mlir"


@pytest.mark.parametrize(
    ("offsets", "launch", "area", "byte"),
    [
        ({"middle": PAST_END}, '"two" (nodes "second"), in launch 2', "slot 1 of the arena", 17),
        (
            {"middle": BEFORE_START},
            '"two" (nodes "second"), in launch 2',
            "slot 1 of the arena",
            -1,
        ),
        ({"last": PAST_END}, '"three" (nodes "third"), in launch 3', 'output "y"', 17),
    ],
)
def test_a_stray_write_is_blamed_on_its_launch(
    offsets, launch, area, byte, device, tmp_path, monkeypatch
):
    monkeypatch.setenv("TENWELD_GUARD_BYTES", "1")
    model = device.compile(chain(tmp_path, **offsets))
    with pytest.raises(tenweld.InternalError) as raised:
        model.run({"x": np.arange(17, dtype=np.uint8)})
    assert f"{launch}, wrote outside {area}: it has 17 bytes, and byte {byte} changed" in str(
        raised.value
    )


def test_right_kernels_pass_at_any_size(device, tmp_path, monkeypatch):
    monkeypatch.setenv("TENWELD_GUARD_BYTES", "1")
    model = device.compile(chain(tmp_path))
    for length in [17, 0, 40_000, 1]:
        x = np.arange(length).astype(np.uint8)
        np.testing.assert_array_equal(model.run({"x": x})["y"], x + 1)


def test_check_has_guard_bytes(device, tmp_path):
    path = chain(tmp_path, middle=PAST_END)
    error = cli("check", path, *device.options, "--size=n=17", status=1)
    assert "in launch 2, wrote outside slot 1 of the arena" in error
