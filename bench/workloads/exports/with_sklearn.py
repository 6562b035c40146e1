"""Fits a scaler and one of scikit-learn's classifiers to its digits, and converts them."""

import numpy as np
import onnx
import skl2onnx
from sklearn import datasets, ensemble, linear_model, neural_network, pipeline, preprocessing

from bench.workloads.exports import make_parser

SEEDED = {
    "linear": linear_model.LogisticRegression(max_iter=1000),
    "forest": ensemble.RandomForestClassifier(random_state=0),
    "perceptron": neural_network.MLPClassifier(random_state=0),
}

if __name__ == "__main__":
    args = make_parser(__doc__).parse_args()
    digits, labels = datasets.load_digits(return_X_y=True)
    digits = digits.astype(np.float32)
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), SEEDED[args.name])
    model.fit(digits, labels)
    # A ZipMap would make ONNX Runtime build a dictionary for each row, which takes it longest.
    onnx.save(skl2onnx.to_onnx(model, digits[:1], options={"zipmap": False}), args.output)
