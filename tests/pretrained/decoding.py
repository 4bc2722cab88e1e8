"""Greedy decoding with a growing cache, for any runtime: a graph is a function of named arrays."""

import numpy as np


def _past(outputs):
    return {k.replace("present.", "past."): v for k, v in outputs.items() if "present." in k}


def _best(outputs):
    return outputs["logits"][:, -1:].argmax(-1)


def continue_text(graph, ids, mask, count):
    """The next `count` tokens of each row, by distilgpt2. Rows are padded on the left."""
    empty = np.zeros((len(ids), 12, 0, 64), np.float32)
    cache = {f"past.self.{layer}.{part}": empty for layer in range(6) for part in ("key", "value")}
    tokens = []
    for _ in range(count):
        positions = (mask.cumsum(1) - 1).clip(0)[:, -ids.shape[1] :]
        feeds = {"input_ids": ids, "attention_mask": mask, "position_ids": positions}
        outputs = graph(feeds | cache)
        ids, cache = _best(outputs), _past(outputs)
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)
        tokens.append(ids)
    return np.hstack(tokens)


def translate(encoder, decoder, feeds, count):
    """The `count` tokens that follow `feeds["decoder_input_ids"]`, and their logits."""
    steps = [encoder(feeds)]
    kept = {name: value for name, value in feeds.items() if name == "attention_mask"}
    while len(steps) < count:
        kept |= _past(steps[-1])
        steps.append(decoder(kept | {"decoder_input_ids": _best(steps[-1])}))
    logits = np.hstack([step["logits"][:, -1:] for step in steps])
    return logits.argmax(-1), logits
