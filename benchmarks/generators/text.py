"""The BERT encoder of the transformers library, untrained."""

import torch
import transformers

from benchmarks.generators import Example
from benchmarks.generators.export import export, perturb_affine_parameters


def bert(layers: int, width: int, heads: int, batch: int, tokens: int) -> Example:
    """The first sequence fills `tokens`, and each later one has more padding."""
    config = transformers.BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=heads,
        intermediate_size=4 * width,
        # The default leaves attention nearly uniform, whatever the queries and keys.
        initializer_range=width**-0.5,
        use_cache=False,
    )
    model = transformers.BertModel(config, add_pooling_layer=False)
    perturb_affine_parameters(model)
    lengths = tokens // torch.arange(1, batch + 1)
    return export(
        model,
        input_ids=torch.randint(config.vocab_size, (batch, tokens)),
        attention_mask=(torch.arange(tokens) < lengths[:, None]).long(),
        token_type_ids=torch.randint(config.type_vocab_size, (batch, tokens)),
    )
