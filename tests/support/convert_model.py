"""Download a small Llama-style model and write it as 8-bit GGUF: `convert_model.py MODEL SCRATCH_FOLDER OUTPUT`.

conda-forge's llama.cpp has no converter, and upstream's needs PyTorch.
"""

from __future__ import annotations

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import huggingface_hub
import numpy


def read_weights(path: Path) -> Iterator[tuple[str, numpy.ndarray]]:
    """A safetensors file is a length, a JSON table of that length, and the tensors' bytes."""
    with path.open("rb") as file:
        (table_size,) = struct.unpack("<Q", file.read(8))
        table = json.loads(file.read(table_size))
        table.pop("__metadata__", None)
        for name, tensor in table.items():
            if tensor["dtype"] != "BF16":
                sys.exit(f"{name} is {tensor['dtype']}, and this converter reads only BF16")
            start, end = tensor["data_offsets"]
            file.seek(8 + table_size + start)
            # A bfloat16 is the upper half of a float32.
            halves = numpy.zeros(((end - start) // 2, 2), "<u2")
            halves[:, 1] = numpy.frombuffer(file.read(end - start), "<u2")
            yield name, halves.view("<f4").reshape(tensor["shape"])


def pair_rotary_rows(weight: numpy.ndarray, head_size: int) -> numpy.ndarray:
    """Within a head, transformers rotates row i with row i + half; llama.cpp rotates neighbours."""
    half = head_size // 2
    order = [
        head + row + side for head in range(0, len(weight), head_size) for row in range(half) for side in (0, half)
    ]
    return weight[order]


def write_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    for add, key in [
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
    ]:
        add(config[key])


def write_tokenizer(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for token in tokenizer["added_tokens"]:
        if token["special"]:
            kinds[token["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def write_weights(writer: gguf.GGUFWriter, source: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    eight_bit = gguf.GGMLQuantizationType.Q8_0
    for name, weight in read_weights(source / "model.safetensors"):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = pair_rotary_rows(weight, config["hidden_size"] // config["num_attention_heads"])
        new_name = names.get_name(name.removesuffix(".weight")) + ".weight"
        if weight.ndim == 1:
            writer.add_tensor(new_name, weight)
        else:
            writer.add_tensor(new_name, gguf.quantize(weight, eight_bit), raw_dtype=eight_bit)


def convert(model: str, scratch: str, output: str) -> None:
    source = Path(scratch, "model")
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        huggingface_hub.hf_hub_download(model, name, local_dir=source)
    config = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(output, "llama")
    write_shape(writer, config)
    write_tokenizer(writer, source)
    write_weights(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
