"""Snippets of NumPy code from many fields, with nothing changed to suit `jit`.

Each parameter's name says what it is given. An array has about a million elements.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from bench import Call

SIDE = 1000
LENGTH = SIDE * SIDE
SNIPPETS: dict[str, Callable[..., Any]] = {}


def argument(name: str) -> Any:
    rng = np.random.default_rng(list(name.encode()))
    makers: dict[str, Callable[[], Any]] = {
        "matrix": lambda: rng.normal(size=(SIDE, SIDE)),
        "points": lambda: rng.normal(size=(LENGTH // 3, 3)),
        "features": lambda: rng.normal(size=(LENGTH // 50, 50)),
        "centres": lambda: rng.normal(size=(8, 3)),
        "weights": lambda: rng.normal(size=50),
        "image": lambda: rng.integers(0, 256, (600, 560, 3), np.uint8),
        "labels": lambda: rng.integers(0, 10, LENGTH),
        "prices": lambda: 100 * np.exp(rng.normal(0, 1e-3, LENGTH).cumsum()),
        "gappy": lambda: np.where(rng.random((SIDE, SIDE)) < 0.1, np.nan, rng.random((SIDE, SIDE))),
    }
    return makers.get(name, lambda: rng.normal(size=LENGTH))()


def load(name: str, engine: str, threads: int) -> Call:
    function = SNIPPETS[name]
    arguments = [argument(each) for each in inspect.signature(function).parameters]
    if engine == "tenweld":
        import tenweld

        function = tenweld.jit(function, threads=threads)
    return functools.partial(function, *arguments)


def snippet(function: Callable[..., Any]) -> None:
    SNIPPETS[function.__name__.replace("_", "-")] = function


@snippet
def standardise(features: Any) -> Any:
    return (features - features.mean(axis=0)) / features.std(axis=0)


@snippet
def min_max_scale(x: Any) -> Any:
    return (x - x.min()) / (x.max() - x.min())


@snippet
def softmax(matrix: Any) -> Any:
    e = np.exp(matrix - np.max(matrix, axis=1, keepdims=True))
    return e / np.sum(e, axis=1, keepdims=True)


@snippet
def logistic_gradient(features: Any, weights: Any) -> Any:
    p = 1 / (1 + np.exp(-features @ weights))
    return features.T @ (p - (features[:, 0] > 0)) / len(p)


@snippet
def huber_loss(x: Any, y: Any) -> Any:
    error = np.abs(x - y)
    return np.where(error < 1, 0.5 * error**2, error - 0.5).mean()


@snippet
def nearest_centre(points: Any, centres: Any) -> Any:
    return np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)


@snippet
def cosine_similarity(features: Any, weights: Any) -> Any:
    return features @ weights / (np.linalg.norm(features, axis=1) * np.linalg.norm(weights))


@snippet
def covariance(features: Any) -> Any:
    return np.cov(features, rowvar=False)


@snippet
def one_hot(labels: Any) -> Any:
    return np.eye(10)[labels]


@snippet
def group_means(labels: Any, x: Any) -> Any:
    return np.bincount(labels, weights=x, minlength=10) / np.bincount(labels, minlength=10)


@snippet
def histogram(x: Any) -> Any:
    return np.histogram(x, bins=50, range=(-3, 3))[0]


@snippet
def median_deviation(x: Any) -> Any:
    return np.median(np.abs(x - np.median(x)))


@snippet
def clip_to_percentiles(x: Any) -> Any:
    return np.clip(x, *np.percentile(x, [1, 99]))


@snippet
def sort_rows(matrix: Any) -> Any:
    return np.sort(matrix, axis=1)


@snippet
def top_five(matrix: Any) -> Any:
    return np.argsort(-matrix, axis=1)[:, :5]


@snippet
def drop_outliers(x: Any) -> Any:
    return x[np.abs(x - x.mean()) < 2 * x.std()]


@snippet
def threshold(x: Any) -> Any:
    y = x.copy()
    y[y < 0] = 0
    return y


@snippet
def fill_gaps(gappy: Any) -> Any:
    return np.where(np.isnan(gappy), np.nanmean(gappy, axis=0), gappy)


@snippet
def safe_ratio(gappy: Any, matrix: Any) -> Any:
    return np.nan_to_num(gappy / (1 + matrix**2))


@snippet
def log_returns(prices: Any) -> Any:
    return np.diff(np.log(prices))


@snippet
def drawdown(prices: Any) -> Any:
    return (1 - prices / np.maximum.accumulate(prices)).max()


@snippet
def moving_average(prices: Any) -> Any:
    return np.convolve(prices, np.ones(20) / 20, mode="valid")


@snippet
def running_mean(x: Any) -> Any:
    return np.cumsum(x) / np.arange(1, len(x) + 1)


@snippet
def zero_crossings(x: Any) -> Any:
    return np.count_nonzero(np.diff(np.sign(x)))


@snippet
def power_spectra(matrix: Any) -> Any:
    return np.abs(np.fft.rfft(matrix * np.hanning(matrix.shape[1]))) ** 2


@snippet
def interpolate(x: Any) -> Any:
    grid = np.linspace(-4, 4, 200)
    return np.interp(x, grid, np.sin(grid))


@snippet
def polar(x: Any, y: Any) -> Any:
    return np.hypot(x, y), np.arctan2(y, x)


@snippet
def haversine(x: Any, y: Any) -> Any:
    latitude, longitude = np.radians(x), np.radians(y)
    a = np.sin(latitude / 2) ** 2 + np.cos(latitude) * np.sin(longitude / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(a))


@snippet
def surface_normals(points: Any) -> Any:
    normals = np.cross(points[1:], points[:-1])
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


@snippet
def monte_carlo(x: Any, y: Any) -> Any:
    return 4 * np.mean(x**2 + y**2 <= 1)


@snippet
def polynomial(x: Any) -> Any:
    return np.polyval([0.5, -1, 2, 0, 3], x)


@snippet
def trapezoid(x: Any) -> Any:
    return np.trapezoid(np.exp(-(x**2)), dx=0.01)


@snippet
def heat_step(matrix: Any) -> Any:
    u = matrix.copy()
    u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


@snippet
def game_of_life(matrix: Any) -> Any:
    alive = matrix > 0.5
    count = sum(np.roll(alive, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - alive
    return (count == 3) | (alive & (count == 2))


@snippet
def gradient_size(matrix: Any) -> Any:
    dy, dx = np.gradient(matrix)
    return np.sqrt(dx**2 + dy**2)


@snippet
def box_blur(matrix: Any) -> Any:
    padded = np.pad(matrix, 1, mode="reflect")
    h, w = matrix.shape
    return sum(padded[i : i + h, j : j + w] for i in range(3) for j in range(3)) / 9


@snippet
def greyscale(image: Any) -> Any:
    return image @ [0.299, 0.587, 0.114]


@snippet
def prepare_image(image: Any) -> Any:
    x = (image.astype(np.float32) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(x.transpose(2, 0, 1)[None])


@snippet
def downsample(matrix: Any) -> Any:
    return matrix.reshape(len(matrix) // 4, 4, -1, 4).mean(axis=(1, 3))


@snippet
def mandelbrot(x: Any, y: Any) -> Any:
    c = (x + 1j * y) / 8
    z = np.zeros_like(c)
    for _ in range(8):
        z = z**2 + c
    return np.abs(z)
