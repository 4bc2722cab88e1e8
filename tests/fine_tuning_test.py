"""`plait train` on what PyTorch's exporters really write, and on a trained sentence encoder.

The peers are imported late: the default suite collects this file too, and has none of them.
"""

import itertools

import numpy as np
import onnx
import pytest

from tests.training_cli import figures, listed, predict, read_safetensors, save, train

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("in_an_empty_folder")]


def convolutional(torch):
    """Fresh, so that an exporter merges its scales, biases and statistics."""
    nn = torch.nn

    class Network(nn.Sequential):
        def forward(self, x):
            return super().forward((x - self.mean) / torch.tensor([0.5, 2.0]).view(1, 2, 1, 1))

    layers = [nn.Conv2d(2, 4, 3), nn.PReLU(), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3), nn.Tanh()]
    layers += [nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.BatchNorm2d(4, affine=False)]
    network = Network(*layers, nn.Flatten(), nn.Linear(16, 3), nn.LogSoftmax(1))
    network.register_buffer("mean", torch.rand(1, 2, 1, 1))
    return network, torch.randn(12, 2, 6, 6)


def attentive(torch):
    nn = torch.nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.before, self.after = (
                nn.Embedding(9, 8),
                nn.LayerNorm(8),
                nn.LayerNorm(8),
            )
            self.query, self.key, self.head = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 3)
            self.attention = nn.MultiheadAttention(8, 2)
            self.again = nn.MultiheadAttention(8, 2)
            for attention in self.attention, self.again:
                nn.init.normal_(attention.out_proj.bias)  # An export may drop one of zeros.
            self.register_buffer("waves", torch.randn(5, 8))
            self.register_buffer("bias", torch.full((5, 5), -1e9).triu(1))

        def forward(self, x):
            h = self.before(self.words(x) + self.waves)
            for attention in self.attention, self.again:
                rows = h.transpose(0, 1)
                h = h + attention(rows, rows, rows, need_weights=False)[0].transpose(0, 1)
            scores = self.query(h) @ self.key(h).transpose(1, 2) * 0.3 + self.bias
            return self.head(self.after(h + scores.softmax(-1) @ h).mean(1))

    return Network(), torch.randint(9, (12, 5))


def tied(torch):
    """Its table is also its last layer, and its other layer is used twice."""
    nn = torch.nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.mix, self.head = (
                nn.Embedding(3, 40),
                nn.Linear(40, 40),
                nn.Linear(40, 3),
            )
            self.head.weight = self.words.weight

        def forward(self, x):
            return self.head(self.mix(self.mix(self.words(x)).tanh()) / 8).mean(1)

    return Network(), torch.randint(3, (12, 5))


def cloned(torch):
    """Its layers start out equal, and are small enough for an exporter to merge."""
    nn = torch.nn
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    nn.init.normal_(layer.self_attn.out_proj.bias)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    return nn.Sequential(encoder, nn.Flatten(), nn.Linear(80, 3)), torch.randn(12, 5, 16)


def chunked(torch):
    """Has a constant matrix too."""

    class Network(torch.nn.Linear):
        def forward(self, x):
            a, b = super().forward(x @ self.dft).chunk(2, 1)
            return a * torch.cat(b.split([1, 2], -1)[::-1], 1)

    network = Network(4, 6)
    network.register_buffer("dft", torch.randn(4, 4))
    return network, torch.randn(12, 4)


@pytest.mark.parametrize("make", [convolutional, attentive, tied, cloned, chunked])
@pytest.mark.parametrize("exporter", ["script", "script training", "dynamo", "dynamo plain"])
def test_an_export_learns_what_its_module_does(make, exporter):
    import torch

    torch.manual_seed(0)
    module, x = make(torch)
    labels = torch.arange(len(x)) % 3
    options = {
        "script": {"dynamo": False, "dynamic_axes": {"x": [0]}},
        "script training": {
            "dynamo": False,
            "dynamic_axes": {"x": [0]},
            "training": torch.onnx.TrainingMode.TRAINING,
            "do_constant_folding": False,
        },
        "dynamo": {"dynamo": True, "dynamic_shapes": ({0: "n"},)},
        "dynamo plain": {"dynamo": True, "dynamic_shapes": ({0: "n"},), "optimize": False},
    }[exporter]
    torch.onnx.export(module.eval(), (x[:2],), "m.onnx", input_names=["x"], **options)
    save(x=x.numpy(), labels=labels.numpy())
    result = train("--optimizer", "sgd", "--lr", 0.2, "--epochs", 4)
    assert result.stdout.count("shared by 2") == (3 if make is tied else 0)

    optimizer, losses = torch.optim.SGD(module.train().parameters(), lr=0.2), []
    for _ in range(4):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(module(x), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert figures(result, "loss") == pytest.approx(losses, rel=1e-4)
    np.testing.assert_allclose(predict(x=x.numpy()), module.eval()(x).detach(), atol=1e-4)


@pytest.mark.parametrize("optimize", [False, True])
def test_two_layers_that_are_tied_stay_tied(optimize):
    import torch

    first, second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    second.weight, second.bias = first.weight, first.bias
    module = torch.nn.Sequential(first, torch.nn.Tanh(), second).eval()
    torch.onnx.export(module, (torch.ones(2, 3, 4),), "m.onnx", dynamo=True, optimize=optimize)
    assert "to train: 20 values in 2 tensors" in train("--list").stdout


def test_refuses_a_matrix_that_may_have_been_tied_or_merged():
    import copy

    import torch

    class Layer(torch.nn.Linear):
        def forward(self, x):
            return x @ self.weight.T

    layer = Layer(4, 4, bias=False)
    module = torch.nn.Sequential(layer, torch.nn.Tanh(), copy.deepcopy(layer)).eval()
    torch.onnx.export(module, (torch.ones(2, 3, 4),), "m.onnx", dynamo=True)
    assert "export with optimize=False" in train("--list", status=1).stderr
    torch.onnx.export(module, (torch.ones(2, 3, 4),), "m.onnx", dynamo=True, optimize=False)
    assert listed(train("--list")) == {"0.weight": "train", "2.weight": "train"}


def test_says_which_parameters_an_export_has_lost():
    import torch

    module = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 1), torch.nn.BatchNorm2d(2)).eval()
    torch.onnx.export(module, (torch.ones(2, 1, 1, 1),), "m.onnx", dynamo=True)
    assert "2 of the module's parameters: 1.bias, 1.weight" in train("--list").stderr


def reviews(verdicts, subjects):
    """Sentences made from templates, and model-labelled: 1 if they are favourable."""
    for (bad, good), subject in itertools.product(verdicts, subjects):
        for label, verdict in [(0, bad), (1, good)]:
            yield f"the {subject} was {verdict}", label
            yield f"the {subject} was not {verdict} at all", 1 - label


def test_a_head_and_the_top_layers_of_minilm_are_fine_tuned():
    import huggingface_hub
    import tokenizers

    repository = "Xenova/all-MiniLM-L6-v2"
    encoder = onnx.load(huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"))
    graph, rng = encoder.graph, np.random.default_rng(0)
    head = {"head.weight": rng.normal(0, 0.02, (384, 2)), "head.bias": np.zeros(2)}
    graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float32(v), k) for k, v in head.items()
    )
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(0), "first"))
    graph.node.append(
        onnx.helper.make_node("Gather", [graph.output.pop().name, "first"], ["pooled"], axis=1)
    )
    graph.node.append(onnx.helper.make_node("Gemm", ["pooled", *head], ["logits"]))
    graph.output.append(onnx.helper.make_tensor_value_info("logits", 1, ["batch_size", 2]))
    onnx.save(encoder, "m.onnx")

    tokenizer = tokenizers.Tokenizer.from_file(
        huggingface_hub.hf_hub_download(repository, "tokenizer.json")
    )
    tokenizer.enable_padding(length=10)

    def encode(samples):
        texts, labels = zip(*samples, strict=True)
        encodings = tokenizer.encode_batch(texts)
        fields = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        feeds = {k: np.array([getattr(e, field) for e in encodings]) for k, field in fields.items()}
        return feeds, np.array(labels)

    seen = [("bad", "good"), ("awful", "great"), ("dull", "lovely"), ("poor", "superb")]
    seen += [("nasty", "pleasant"), ("horrible", "amazing")]
    feeds, labels = encode(reviews(seen, ["film", "meal", "hotel", "book", "service"]))
    save(**feeds, labels=labels)
    unseen = [("terrible", "excellent"), ("dreadful", "wonderful"), ("disappointing", "fantastic")]
    feeds, labels = encode(reviews(unseen, ["concert", "trip", "room"]))

    flags = ["--freeze", "embeddings", "--freeze", "encoder.layer.[0-3]", "--optimizer", "adamw"]
    result = train(*flags, "--lr", 2e-4, "--batch-size", 16, "--epochs", 4)
    assert (predict("m.onnx", **feeds).argmax(1) == labels).mean() < 0.7
    assert (predict(**feeds).argmax(1) == labels).mean() > 0.9

    # Each layer has six matrices, their biases and two norms.
    treatments, after = listed(result), read_safetensors()
    assert list(treatments.values()) == ["frozen"] * (5 + 4 * 16) + ["train"] * (2 * 16 + 2)
    for tensor in graph.initializer:
        if tensor.name in after and not tensor.name.endswith("key.bias"):  # Softmax cancels those.
            unchanged = np.array_equal(onnx.numpy_helper.to_array(tensor), after[tensor.name])
            assert unchanged == (treatments[tensor.name] == "frozen"), tensor.name
