"""Exports a seeded model of architectures.py with PyTorch's exporter, for any batch size."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers
from torch import nn

from bench.workloads.architectures import ARCHITECTURES
from bench.workloads.exports import make_parser, settle_norms


class FirstResult(nn.Module):  # type: ignore[misc]
    """Gives a tensor where the model gives a tuple or a mapping."""

    def __init__(self, model: nn.Module, **options: Any) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, x: torch.Tensor) -> Any:
        results = self.model(x, **self.options)
        return next(iter(results.values() if isinstance(results, dict) else results))


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()

        def pair(inputs: int, width: int) -> nn.Module:
            block = torchvision.ops.Conv2dNormActivation
            return nn.Sequential(block(inputs, width), block(width, width))

        rising = widths[-2::-1]
        self.down = nn.ModuleList(map(pair, (3, *widths), widths))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in rising)
        self.up = nn.ModuleList(pair(2 * n, n) for n in rising)
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: torch.Tensor) -> Any:
        skips = [self.down[0](x)]
        for layer in self.down[1:]:
            skips.append(layer(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for enlarge, layer in zip(self.enlarge, self.up, strict=True):
            x = layer(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.head(x)


class Tagger(nn.Module):  # type: ignore[misc]
    """Two bidirectional recurrent layers."""

    def __init__(self, width: int = 256, layer: type[nn.RNNBase] = nn.LSTM) -> None:
        super().__init__()
        self.embed = nn.Embedding(30_000, width)
        self.recur = layer(width, width, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * width, 48)

    def forward(self, x: torch.Tensor) -> Any:
        return self.head(self.recur(self.embed(x))[0])


class Recommender(nn.Module):  # type: ignore[misc]
    """DLRM's shape: a table for each feature, their pairwise products, and a perceptron."""

    def __init__(self, features: int = 26, width: int = 64) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(30_000, width) for _ in range(features))
        self.top = torchvision.ops.MLP(features * features, [512, 256, 8])

    def forward(self, x: torch.Tensor) -> Any:
        rows = torch.stack([table(x[:, n]) for n, table in enumerate(self.tables)], 1)
        return self.top((rows @ rows.mT).flatten(1) / rows.shape[-1]).sigmoid()


def llama() -> nn.Module:
    config = transformers.LlamaConfig(
        hidden_size=2048, intermediate_size=8192, num_hidden_layers=4, num_key_value_heads=8
    )
    return FirstResult(transformers.LlamaModel(config), use_cache=False)


# Any other name is one of torchvision's classifiers.
BUILDERS: dict[str, Callable[[], nn.Module]] = {
    "deeplab-v3": lambda: FirstResult(
        torchvision.models.get_model("deeplabv3_mobilenet_v3_large", weights_backbone=None)
    ),
    "u-net": UNet,
    "t5-encoder": lambda: FirstResult(transformers.T5EncoderModel(transformers.T5Config())),
    "llama-prompt": llama,
    "gpt-2": lambda: FirstResult(
        transformers.GPT2Model(transformers.GPT2Config()), use_cache=False
    ),
    "distilbert": lambda: FirstResult(
        transformers.DistilBertModel(transformers.DistilBertConfig())
    ),
    "bilstm": Tagger,
    "whisper-encoder": lambda: FirstResult(
        transformers.WhisperModel(transformers.WhisperConfig()).encoder
    ),
    "wav2vec2": lambda: FirstResult(transformers.Wav2Vec2Model(transformers.Wav2Vec2Config())),
    "dlrm": Recommender,
    "gru": lambda: Tagger(200, nn.GRU),
    "inception-v3": lambda: torchvision.models.inception_v3(aux_logits=False, init_weights=False),
    "albert": lambda: FirstResult(
        transformers.AlbertModel(
            transformers.AlbertConfig(
                hidden_size=768, num_attention_heads=12, intermediate_size=3072
            )
        )
    ),
}


def example(name: str) -> torch.Tensor:
    # The exporter fixes any dimension that is 1 in its example.
    return torch.from_numpy(ARCHITECTURES[name].make(2))


@torch.no_grad()  # type: ignore[untyped-decorator]
def load(name: str) -> Any:
    torch.manual_seed(0)
    build = BUILDERS.get(name)
    model = build() if build else torchvision.models.get_model(name.replace("-", "_"))
    # torchvision starts some last layers at zero, which would hide every error.
    for weight in model.parameters():
        if weight.dim() > 1 and not weight.any():
            weight.normal_(std=0.02)
    return settle_norms(model, lambda: example(name))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--half", action="store_true", help="in f16")
    args = parser.parse_args()
    model, x = load(args.name), example(args.name)
    # The exporter fails on a view behind T5's fused attention, so it gets the plain formula.
    if args.name == "t5-encoder":
        model.model.set_attn_implementation("eager")
    if args.half:
        model, x = model.half(), x.half() if x.is_floating_point() else x
    torch.onnx.export(
        model,
        (x,),
        args.output,
        input_names=["x"],
        output_names=["y"],
        dynamic_shapes=[{0: "batch"}],
        verbose=False,
    )


if __name__ == "__main__":
    main()
