"""Checks full-size models against ONNX Runtime, which takes too long for the test suite."""

import numpy as np

import tenweld
from bench.engines import onnxruntime_session
from bench.rows import BERT_BASE, MINILM
from bench.tokens import CHECKED_SHAPES, TOLERANCE, padded_batch
from bench.workloads import Bert


def verify_model(bert: Bert, threads: int) -> bool:
    path = bert.onnx_file()
    model = tenweld.compile(path, threads=threads)
    session = onnxruntime_session(path, threads)
    print(bert.onnx_repository or bert.repository)
    passed = True
    for batch, length in CHECKED_SHAPES:
        inputs = padded_batch(batch, length, bert.vocabulary)
        pairs = list(zip(model.run(inputs).values(), session.run(None, inputs), strict=True))
        difference = np.max(
            [np.abs(lhs - rhs).max() if lhs.shape == rhs.shape else np.inf for lhs, rhs in pairs]
        )
        agrees = bool(difference <= TOLERANCE)
        verdict = "ok" if agrees else "FAILED"
        print(f"  {batch}×{length:<4} differs by {difference:.1e}: {verdict}", flush=True)
        passed &= agrees
    compiled_once = model.compilations == 1
    print(f"  compilations: {model.compilations}: {'ok' if compiled_once else 'FAILED'}")
    return passed and compiled_once


def verify(threads: int) -> bool:
    verdicts = [verify_model(bert, threads) for bert in (MINILM, BERT_BASE)]
    return all(verdicts)
