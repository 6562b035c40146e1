"""The operators of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import pytest
from layer_cases import run_node
from onnx import TensorProto, helper, numpy_helper
from onnx_cases import case, check_node, floats, node_model, reference, values

import tenweld

pytestmark = pytest.mark.opencl_sample(0)

X = values(9, 4)
# Whole numbers, so that some equal a threshold, and two that are missing.
STEPS = np.round(values(40, 4) * 1.5)
STEPS[3, 1] = STEPS[7] = np.nan
IDS = np.int64([[3, 7], [5, 9], [3, 3]])
MODES = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


def ml(op, *operands, opset=3, **attributes):
    return case(f"ai.onnx.ml.{op}", *operands, opset=opset, **attributes)


def numbers(*shape):
    return values(*shape).ravel().tolist()


def tensor(elements, dtype=np.float32):
    return numpy_helper.from_array(np.array(elements, dtype))


def svm(classes, **attributes):
    pairs = classes * (classes - 1) // 2
    return ml(
        "SVMClassifier",
        X,
        outputs=2,
        classlabels_ints=list(range(5, 5 + classes)),
        vectors_per_class=[2] * (classes - 1) + [3],
        support_vectors=numbers(2 * classes + 1, 4),
        coefficients=numbers(classes - 1, 2 * classes + 1),
        rho=numbers(pairs),
        kernel_params=[0.3, 0.5, 3.0],
        **attributes,
    )


def trees(role, targets, modes=MODES[:1], depths=(3,) * 5, weight=float):
    """A branch's first child is sometimes a leaf, and in a deep tree always."""
    random = np.random.default_rng(depths[0])
    nodes, votes = [], []

    def grow(tree, level, first):
        depth = depths[tree]
        at = len(nodes)
        nodes.append([tree, at - first, "LEAF", 0, 0.0, 0, 0, 0])
        if level == depth:
            votes.extend([tree, at - first, n, weight(random.normal())] for n in range(targets))
            return at - first
        test = [random.choice(modes), random.integers(4), float(random.integers(-2, 3))]
        if depth > 8:
            test[2] = -4 + 8 * level / depth
        passed = grow(tree, depth if depth > 8 or random.random() < 0.3 else level + 1, first)
        nodes[at][2:] = [*test, random.integers(2), passed, grow(tree, level + 1, first)]
        return at - first

    for tree in range(len(depths)):
        grow(tree, 0, len(nodes))
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids"
    names = [f"nodes_{name}" for name in [*names.split(), "falsenodeids"]]
    names += [f"{role}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return dict(zip(names, map(list, columns), strict=True))


def regressor(targets=1, x=STEPS, forest=None, **attributes):
    forest = forest or trees("target", targets)
    return ml("TreeEnsembleRegressor", x, n_targets=targets, **forest | attributes)


def classifier(labels, forest, **attributes):
    return ml(
        "TreeEnsembleClassifier",
        STEPS,
        outputs=2,
        classlabels_int64s=labels,
        **forest,
        **attributes,
    )


def indexed(**attributes):
    """Its second branch tests for membership in a set."""
    columns = {
        "nodes_modes": tensor([0, 6, 3], np.uint8),
        "nodes_featureids": [0, 2, 3],
        "nodes_splits": tensor([0, 0, 1]),
        "membership_values": tensor([-1, 2, 0, np.nan]),
        "nodes_truenodeids": [1, 0, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [2, 1, 4],
        "nodes_falseleafs": [1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 0],
        "leaf_weights": tensor(numbers(5)),
    }
    return ml(
        "TreeEnsemble", STEPS, opset=5, n_targets=2, tree_roots=[0, 2], **columns | attributes
    )


LINEAR = {"coefficients": numbers(3, 4), "intercepts": numbers(3)}


@pytest.mark.parametrize(
    "spec",
    [
        ml("Scaler", X, offset=numbers(4), scale=numbers(1, 4)),
        ml("Normalizer", floats([[0, 0], [-1, -3], [2, -5]]), norm="MAX"),
        ml("Normalizer", X, norm="L1"),
        ml("Imputer", STEPS, imputed_value_floats=numbers(4), replaced_value_float=np.nan),
        ml("Imputer", IDS, imputed_value_int64s=[-1], replaced_value_int64=3),
        ml("Binarizer", X, threshold=0.4),
        ml("OneHotEncoder", IDS, cats_int64s=[7, 3, 5]),
        ml(
            "LabelEncoder",
            IDS,
            keys_int64s=[7, 3, 7],
            values_floats=[0.5, 2.0, 1.0],
            default_float=9.0,
        ),
        ml("LabelEncoder", STEPS, opset=4, keys_floats=[np.nan, 1.0], values_int64s=[4, 6]),
        ml("ArrayFeatureExtractor", X, np.int64([[3, 0], [0, 1]])),
        ml("FeatureVectorizer", X, 2 * X, inputdimensions=[3, 6]),
        ml("LinearRegressor", X, targets=3, post_transform="SOFTMAX", **LINEAR),
        ml(
            "LinearClassifier",
            X,
            outputs=2,
            classlabels_ints=[4, 2, 9],
            post_transform="LOGISTIC",
            **LINEAR,
        ),
        ml(
            "LinearClassifier",
            X,
            outputs=2,
            classlabels_ints=[4, 2],
            coefficients=numbers(4),
            intercepts=[0.2],
        ),
        ml(
            "SVMRegressor",
            X,
            coefficients=numbers(4),
            rho=[0.3],
            one_class=1,
            kernel_params=[0.0] * 3,
        ),
        ml(
            "SVMRegressor",
            X,
            n_supports=3,
            support_vectors=numbers(3, 4),
            coefficients=numbers(3),
            rho=[0.3],
            kernel_type="SIGMOID",
            kernel_params=[0.3, 0.5, 3.0],
        ),
        svm(2, kernel_type="POLY"),
        svm(4),
        svm(3, kernel_type="RBF", prob_a=[-2.0, -1.0, -3.0], prob_b=numbers(3)),
        regressor(forest=trees("target", 1, MODES, depths=[5] * 5), base_values=[0.5]),
        regressor(
            forest=trees("target", 1, depths=[n * 7 % 13 for n in range(40)]),
            aggregate_function="AVERAGE",
        ),
        regressor(2, aggregate_function="MIN", post_transform="SOFTMAX_ZERO"),
        regressor(forest=trees("target", 1, weight=lambda w: abs(w) / 9), post_transform="PROBIT"),
        classifier([3, 1, 8], trees("class", 3), base_values=numbers(3), post_transform="SOFTMAX"),
        classifier([3, 1], trees("class", 1), base_values=[0.2], post_transform="LOGISTIC"),
        classifier([3, 1], trees("class", 1, weight=lambda w: abs(w) / 8)),
        classifier([3, 1], trees("class", 1, weight=abs), post_transform="LOGISTIC"),
        indexed(),
    ],
)
def test_operators(spec, device):
    check_node(spec, "symbolic", device)


def zipped(label_type, **labels):
    """A classifier as scikit-learn's converter writes it."""
    ours = {name.replace("int64s", "ints"): given for name, given in labels.items()}
    spec = ml("LinearClassifier", X, outputs=2, **LINEAR, **ours)
    model, feeds = node_model(spec.values[0], "symbolic")
    graph = model.graph
    graph.node.append(helper.make_node("ZipMap", ["y1"], ["p"], domain="ai.onnx.ml", **labels))
    maps = helper.make_map_type_proto(
        label_type, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    graph.output[0].CopyFrom(helper.make_tensor_value_info("y0", label_type, None))
    graph.output[1].CopyFrom(helper.make_value_info("p", helper.make_sequence_type_proto(maps)))
    return model, feeds


def test_a_final_zip_map_gives_its_tensor_and_its_labels():
    model, feeds = zipped(TensorProto.INT64, classlabels_int64s=[4, 2, 9])
    labels, maps = reference(model, feeds)
    outputs = tenweld.compile(model).run(feeds)
    assert list(outputs) == ["y0", "p", "p_labels"]
    np.testing.assert_array_equal(outputs["y0"], labels)
    expected = [[row[label] for label in outputs["p_labels"]] for row in maps]
    np.testing.assert_allclose(outputs["p"], expected, rtol=1e-4, atol=1e-5)


def test_an_unknown_category_can_be_an_error():
    model, feeds = node_model(
        ml("OneHotEncoder", IDS, cats_int64s=[7, 3, 5], zeros=0).values[0], "symbolic"
    )
    compiled = tenweld.compile(model)
    assert compiled.run({"x0": IDS[::2].copy()})["y0"].argmax(2).tolist() == [[1, 0], [1, 1]]
    with pytest.raises(tenweld.Error, match=r'node "n".*out of range'):
        compiled.run(feeds)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            ml("LinearRegressor", X, targets=5, **LINEAR),
            'needs 5 x 2 numbers as "coefficients", not 12',
        ),
        (ml("LinearClassifier", X, outputs=2, classlabels_ints=[1], **LINEAR), "1 labels for 3"),
        (ml("LabelEncoder", IDS, keys_int64s=[1], values_strings=["a"]), '"values_strings"'),
        (regressor(x=X[:, :2]), "needs 4 features"),
        (regressor(nodes_treeids=[0]), r"nodes_\* to have one length"),
        (regressor(forest=trees("target", 2)), "weight for target 1, but 1 targets"),
        (indexed(nodes_truenodeids=[9, 0, 3]), "a node that does not exist"),
        (indexed(nodes_trueleafs=[0, 0, 1]), "has a cycle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors(spec, message):
    model, _ = node_model(spec.values[0], "fixed")
    with pytest.raises(tenweld.ModelError, match=f'node "n".*{message}'):
        tenweld.compile(model)


def test_labels_of_text_are_bytes_and_only_the_predicted_one_is_refused():
    model, feeds = zipped(TensorProto.STRING, classlabels_strings=["cat", "öl", "a"])
    with pytest.raises(tenweld.ModelError, match='--outputs, such as "p", "p_labels"'):
        tenweld.compile(model)
    outputs = tenweld.compile(model, outputs=["p", "p_labels"]).run(feeds)
    labels = [row.tobytes().rstrip(b"\0").decode() for row in outputs["p_labels"]]
    expected = [[row[label] for label in labels] for row in reference(model, feeds)[1]]
    np.testing.assert_allclose(outputs["p"], expected, rtol=1e-4, atol=1e-5)

    model.graph.output[0].ClearField("type")
    with pytest.raises(tenweld.ModelError, match='"y0" holds text'):
        tenweld.compile(model)


def test_classes_with_equal_votes_tie_and_the_first_wins(device):
    # Each of 100 stumps gives 0.01 to class 1 if its own feature is set, and otherwise to class 2.
    rng, stumps = np.random.default_rng(0), np.arange(100)
    x = floats([rng.permutation(stumps % 2) for _ in range(200)])
    spec = ml(
        "TreeEnsembleClassifier",
        x,
        outputs=2,
        classlabels_int64s=[0, 1, 2],
        nodes_treeids=stumps.repeat(3).tolist(),
        nodes_nodeids=[0, 1, 2] * 100,
        nodes_featureids=stumps.repeat(3).tolist(),
        nodes_modes=["BRANCH_GT", "LEAF", "LEAF"] * 100,
        nodes_values=[0.5] * 300,
        nodes_truenodeids=[1, 0, 0] * 100,
        nodes_falsenodeids=[2, 0, 0] * 100,
        class_treeids=stumps.repeat(2).tolist(),
        class_nodeids=[1, 2] * 100,
        class_ids=[1, 2] * 100,
        class_weights=[0.01] * 200,
    )
    labels, scores = run_node(spec, device)
    np.testing.assert_array_equal(scores[:, 1], scores[:, 2])
    assert (labels == 1).all()
