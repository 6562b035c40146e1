"""Writes a Llama with a tied embedding for llama.cpp, without a tokenizer."""

from typing import Any

import gguf
import torch
import transformers

from bench.workloads.exports import make_parser

Type = gguf.GGMLQuantizationType
# For the layers' matrices and for the embedding, as llama.cpp's own tool chooses them.
TYPES = {"fp32": (Type.F32, Type.F32), "int4": (Type.Q4_0, Type.Q8_0)}


def with_adjacent_pairs(weight: Any, head_size: int) -> Any:
    """llama.cpp rotates neighbouring elements, where transformers pairs the halves of a head."""
    return weight.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("precision", choices=TYPES)
    args = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(args.name, dtype=torch.float32)
    config = model.config
    writer = gguf.GGUFWriter(args.output, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        is_rotated = "q_proj" in name or "k_proj" in name
        weight = with_adjacent_pairs(parameter, config.head_dim) if is_rotated else parameter
        kind = TYPES[args.precision]["embed" in name] if weight.dim() == 2 else Type.F32
        data = gguf.quantize(weight.detach().numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
