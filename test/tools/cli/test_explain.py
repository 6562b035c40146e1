"""`tenweld explain` as JSON, and its page in a browser."""

import html
import itertools
import json
import re
import subprocess

import onnx
import pytest

from commands import cli
from models.seeded import Weights

LAYERS = 6
MARKUP = '</script><!--<img src=x onerror="document.title=1">&amp;{{data}}'

# Runs after the page's own script, acts as a user, and leaves what it saw in the document.
DRIVER = """<script>
const texts = (query) => [...document.querySelectorAll(query)].map((each) => each.textContent);
const seen = { title: document.title, folds: texts(".fold"), folded: texts("#after .row b") };
document.querySelector("#after .fold").click();
seen.unfolded = texts("#after .row b");
document.querySelectorAll("#after .row.repeated")[1].click();
seen.marked = texts("#before .marked .name");
document.querySelectorAll("#after .row.repeated")[0].click();
seen.selection = texts("#selection dd");
document.querySelector("#selection a").click();
seen.listings = texts(".kernel[open] pre");
seen.dots = [...document.querySelectorAll("#roofline circle")].map((dot) => dot.getBBox().x);
seen.labels = texts("#roofline .leader + text");
seen.roofs = texts("#roofline .roof").length;
seen.bars = [...document.querySelectorAll("#plan rect")].map((bar) => bar.getBBox().height);
seen.subtitle = texts("#subtitle")[0];
seen.foreign = texts("img, link, [src]").length + performance.getEntriesByType("resource").length;
seen.overflows = document.documentElement.scrollWidth > innerWidth;
document.body.append(Object.assign(document.createElement("output"),
                                   { textContent: JSON.stringify(seen) }));
</script>"""


@pytest.fixture
def layers(tmp_path):
    """Equal layers of a product and a reduction. Every kind of name holds markup."""
    weights = Weights()
    nodes = "".join(
        f"p{n} = MatMul(x{n}, {weights(32, 32)}) t{n} = Tanh(p{n}) x{n + 1} = LogSoftmax(t{n}) "
        for n in range(LAYERS)
    )
    model = onnx.load_from_string(
        weights.make_model(["float[n, 32] x0"], [f"float[n, 32] x{LAYERS}"], nodes)
    )
    model.graph.node[0].name = MARKUP
    model.graph.input[0].name = model.graph.node[0].input[0] = "x" + MARKUP
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n" + MARKUP
    path = tmp_path / "<b>layers.onnx"
    onnx.save(model, path)
    return path


def browse(page):
    page.write_text(page.read_text() + DRIVER)
    # Chromium's sandbox refuses root, as in a container. It is kept off the network.
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
    flags += [f"--user-data-dir={page.parent / 'profile'}", "--enable-logging=stderr"]
    result = subprocess.run(
        ["chromium", *flags, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        check=True,
    )
    assert ":CONSOLE" not in result.stderr
    return json.loads(html.unescape(re.findall("<output>(.*)</output>", result.stdout)[0]))


def test_the_page_in_a_browser(layers, tmp_path):
    page = tmp_path / "report.html"
    cli("explain", layers, "--seconds=0", "-o", page)
    seen = browse(page)

    assert seen["folds"] == [f"{LAYERS} \u00d7 the next {n} steps: show all" for n in (3, 2)]
    assert seen["folded"] == ["input", "product", "reduce", "output"]
    assert seen["unfolded"] == ["input", *["product", "reduce"] * LAYERS, "output"]
    assert seen["marked"] == ["t0", "x1"]
    ir, assembly = seen["listings"]
    assert "tw.dot" in ir
    assert "mulps" in assembly or "vfmadd" in assembly
    assert (len(seen["dots"]), seen["roofs"]) == (1, 1)
    assert 0 < seen["dots"][0] < 640
    assert seen["labels"] == ["product"]
    assert len(seen["bars"]) == 2 * LAYERS - 1
    assert min(seen["bars"]) > 0

    assert seen["title"] == layers.name
    assert seen["selection"][0] == MARKUP
    assert seen["subtitle"].endswith(f"n{MARKUP} = 7")
    assert not seen["foreign"]
    assert not seen["overflows"]


def test_json_has_a_plan_in_which_no_live_tensors_share_a_slot(layers):
    # The kernels of a group run side by side, so their results would share no slot at all.
    report = json.loads(cli("explain", layers, "--json", "--disable=group-kernels"))
    assert [len(kernel["launches"]) for kernel in report["kernels"]] == [LAYERS, LAYERS]
    assert report["slots"] == [7 * 32 * 4] * 2
    assert [each["last"] - each["first"] for each in report["lifetimes"]] == [1] * (2 * LAYERS - 1)
    for earlier, later in itertools.combinations(report["lifetimes"], 2):
        assert earlier["slot"] != later["slot"] or earlier["last"] < later["first"]


def test_attention_has_the_nodes_of_its_softmax(tmp_path):
    nodes = "s = MatMul(q, k) w = Softmax(s) n = IsNaN(w) z = Where(n, w0, w) y = MatMul(z, v)"
    weights = Weights()
    weights(deviation=0)
    path = tmp_path / "attention.onnx"
    inputs = [f"float[8, 8] {name}" for name in "qkv"]
    path.write_bytes(weights.make_model(inputs, ["float[8, 8] y"], nodes))
    launch = json.loads(cli("explain", path, "--json"))["after"][3]
    assert (launch["label"], launch["names"]) == ("attention", list("swnzy"))


def test_a_graph_that_depends_on_its_inputs_is_explained_for_them(summing):
    report = json.loads(cli("explain", summing, "--input=axes=[1]", "--json"))
    assert [step["type"] for step in report["after"][-2:]] == ["f32[2, 1]"] * 2


@pytest.mark.parametrize(
    ("option", "message"),
    [("--output=model.onnx", "must end in .html"), ("--device=auto", "takes one device")],
)
def test_wrong_usage(embedding, option, message):
    assert message in cli("explain", embedding, option, status=2)
