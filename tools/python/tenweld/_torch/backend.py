"""The entry point of `torch.compile`. AOTAutograd turns Dynamo's graph into ATen's operators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition

from tenweld._errors import UsageError
from tenweld._torch.decompositions import decompositions
from tenweld._torch.partition import partition


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(backend="tenweld")` calls for each graph.

    Args:
        mode: It chooses only among Inductor's ways to be fast, and makes no difference here.
        options: May have "precision", as `tenweld.compile` takes it.
    """
    rest = dict(options or {})
    precision = rest.pop("precision", None)
    if rest:
        raise UsageError(f'the back end\'s only option is "precision", not {next(iter(rest))!r}')

    def compile_aten(graph: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        return make_boxed_func(partition(graph, precision).forward)

    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=compile_aten,
        bw_compiler=compile_aten,
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return compiled
