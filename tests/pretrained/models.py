"""Pretrained models of the transformers library, each as the graphs that a user would export."""

import dataclasses
import functools
import re
from collections.abc import Callable

import huggingface_hub
import safetensors.torch
import torch
import transformers

BATCH = {0: "batch"}
TOKENS = {0: "batch", 1: "tokens"}
IMAGES = {0: "batch", 2: "height", 3: "width"}


@dataclasses.dataclass(frozen=True)
class Graph:
    # Takes the model, and the inputs by name. Returns the outputs by name.
    forward: Callable
    # An example of each input, and its dynamic axes.
    inputs: dict[str, tuple[torch.Tensor, dict[int, str]]]


def _ids(batch, tokens):
    return torch.randint(100, 1000, (batch, tokens))


def _mask(*shape):
    """With padding, or the export would take a shortcut for masks that have none."""
    mask = torch.ones(shape, dtype=torch.int64)
    mask[-1, ..., -1] = 0
    return mask


def _fields(*names):
    def forward(model, **inputs):
        outputs = model(**inputs)
        return {name: outputs[name] for name in names}

    return forward


def _cache_inputs(kind, layers, heads, length, axes):
    return {
        f"past.{kind}.{layer}.{part}": (torch.randn(2, heads, length, 64), axes)
        for layer in range(layers)
        for part in ("key", "value")
    }


def _take_cache(kind, inputs):
    tensors = [inputs.pop(name) for name in list(inputs) if name.startswith(f"past.{kind}.")]
    return transformers.DynamicCache(zip(tensors[::2], tensors[1::2], strict=True))


def _cache_outputs(kind, cache):
    return {
        f"present.{kind}.{index}.{part}": tensor
        for index, layer in enumerate(cache.layers)
        for part, tensor in (("key", layer.keys), ("value", layer.values))
    }


def _causal_step(model, **inputs):
    cache = _take_cache("self", inputs)
    return {"logits": model(**inputs, cache=cache).logits} | _cache_outputs("self", cache)


def _first_step(model, **inputs):
    """The encoder, and the decoder on its prompt, which fills both caches."""
    outputs = model(**inputs, use_cache=True)
    return (
        {"logits": outputs.logits, "encoded": outputs.encoder_last_hidden_state}
        | _cache_outputs("self", outputs.cache.self_attention_cache)
        | _cache_outputs("cross", outputs.cache.cross_attention_cache)
    )


def _later_step(model, **inputs):
    own, cross = _take_cache("self", inputs), _take_cache("cross", inputs)
    # With the cache filled, only the shape of the encoder's output is read.
    batch, _, length, _ = cross.layers[0].keys.shape
    outputs = model(
        **inputs,
        encoder_outputs=(torch.zeros(batch, length, model.config.d_model),),
        cache=transformers.EncoderDecoderCache(own, cross),
    )
    return {"logits": outputs.logits} | _cache_outputs("self", own)


def _distilgpt2():
    inputs = {
        "input_ids": (_ids(2, 3), TOKENS),
        "attention_mask": (_mask(2, 8), {0: "batch", 1: "total"}),
        "position_ids": (torch.arange(5, 8).repeat(2, 1), TOKENS),
    }
    cache = _cache_inputs("self", 6, 12, 5, {0: "batch", 2: "past"})
    return {"model": Graph(_causal_step, inputs | cache)}


def _bert():
    inputs = {
        "input_ids": (_ids(2, 8), TOKENS),
        "attention_mask": (_mask(2, 8), TOKENS),
        "token_type_ids": (torch.randint(2, (2, 8)), TOKENS),
    }
    return {"model": Graph(_fields("last_hidden_state", "pooler_output"), inputs)}


def _t5():
    mask = {"attention_mask": (_mask(2, 8), TOKENS)}
    prompt = {"decoder_input_ids": (_ids(2, 3), {0: "batch", 1: "prompt"})}
    token = {"decoder_input_ids": (_ids(2, 1), BATCH)}
    own = _cache_inputs("self", 6, 8, 5, {0: "batch", 2: "past"})
    cross = _cache_inputs("cross", 6, 8, 8, {0: "batch", 2: "tokens"})
    return {
        "encoder": Graph(_first_step, {"input_ids": (_ids(2, 8), TOKENS)} | mask | prompt),
        "decoder": Graph(_later_step, token | mask | own | cross),
    }


def _whisper():
    sound = {"input_features": (torch.randn(2, 80, 3000), BATCH)}
    prompt = {"decoder_input_ids": (_ids(2, 3), {0: "batch", 1: "prompt"})}
    token = {"decoder_input_ids": (_ids(2, 1), BATCH)}
    own = _cache_inputs("self", 4, 6, 5, {0: "batch", 2: "past"})
    cross = _cache_inputs("cross", 4, 6, 1500, BATCH)
    return {
        "encoder": Graph(_first_step, sound | prompt),
        "decoder": Graph(_later_step, token | own | cross),
    }


def _classifier(axes):
    inputs = {"pixel_values": (torch.randn(2, 3, 224, 224), axes)}
    return {"model": Graph(_fields("logits"), inputs)}


def _detr():
    inputs = {
        "pixel_values": (torch.randn(2, 3, 192, 256), IMAGES),
        "pixel_mask": (_mask(2, 192, 256), {0: "batch", 1: "height", 2: "width"}),
    }
    return {"model": Graph(_fields("logits", "pred_boxes"), inputs)}


def _load_detr(repository):
    """Its weights name the layers of timm's ResNet-50. That of transformers is the same network."""
    renamings = {
        r"model\.conv1\.": "model.embedder.embedder.convolution.",
        r"model\.bn1\.": "model.embedder.embedder.normalization.",
        r"\.layer(\d)\.": lambda match: f".encoder.stages.{int(match[1]) - 1}.layers.",
        r"\.conv(\d)\.": lambda match: f".layer.{int(match[1]) - 1}.convolution.",
        r"\.bn(\d)\.": lambda match: f".layer.{int(match[1]) - 1}.normalization.",
        r"\.downsample\.0\.": ".shortcut.convolution.",
        r"\.downsample\.1\.": ".shortcut.normalization.",
    }
    weights = safetensors.torch.load_file(
        huggingface_hub.hf_hub_download(repository, "model.safetensors")
    )
    for old, new in renamings.items():
        weights = {re.sub(old, new, name): tensor for name, tensor in weights.items()}
    config = transformers.DetrConfig.from_pretrained(repository)
    config.backbone_config = transformers.ResNetConfig(out_indices=[1, 2, 3, 4])
    model, report = transformers.DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=weights, output_loading_info=True
    )
    assert not report["missing_keys"], report
    return model


def _loader(name):
    return lambda repository: getattr(transformers, name).from_pretrained(repository)


# The repository of each model, what loads it, and what lists its graphs.
MODELS = {
    "distilgpt2": ("distilbert/distilgpt2", _loader("GPT2LMHeadModel"), _distilgpt2),
    "bert": ("google-bert/bert-base-uncased", _loader("BertModel"), _bert),
    "t5": ("google-t5/t5-small", _loader("T5ForConditionalGeneration"), _t5),
    "whisper": ("openai/whisper-tiny", _loader("WhisperForConditionalGeneration"), _whisper),
    "vit": (
        "google/vit-base-patch16-224",
        _loader("ViTForImageClassification"),
        functools.partial(_classifier, BATCH),
    ),
    "resnet50": (
        "microsoft/resnet-50",
        _loader("ResNetForImageClassification"),
        functools.partial(_classifier, IMAGES),
    ),
    "detr": ("facebook/detr-resnet-50", _load_detr, _detr),
}


def repository(name):
    return MODELS[name][0]


@functools.lru_cache(maxsize=1)
def load(name):
    return MODELS[name][1](repository(name)).eval().requires_grad_(False)


def graphs(name):
    return MODELS[name][2]()
