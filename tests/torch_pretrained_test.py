"""Pretrained models from both exporters against transformers, at shapes that were not exported."""

import numpy as np
import pytest
import torch
import transformers

import plait
import plait.torch
from benchmarks import accuracy
from tests.pretrained import decoding, export, models, speech

pytestmark = pytest.mark.full

both_exporters = pytest.mark.parametrize("exporter", export.EXPORTERS)

TEXTS = ["The capital of France is", "When the rain stopped, the children ran outside and", "Yes"]


def runner(name, exporter, graph="model"):
    return plait.Session(export.exported(name, exporter) / f"{graph}.onnx").run


def tokenize(name, texts, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.repository(name), **options)
    return dict(tokenizer(texts, padding=True, return_tensors="np"))


def tensors(arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def images(batch, height, width):
    """Smooth, as photographs are."""
    coarse = torch.randn(batch, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    return {
        "pixel_values": torch.nn.functional.interpolate(
            coarse, (height, width), mode="bicubic"
        ).numpy()
    }


def padded_images(batch, height, width):
    mask = np.ones((batch, height, width), np.int64)
    mask[1:, height // 2 :] = 0
    return images(batch, height, width) | {"pixel_mask": mask}


BATCHES = {
    "bert": lambda: [tokenize("bert", TEXTS), tokenize("bert", [" ".join(TEXTS * 5)])],
    "vit": lambda: [images(1, 224, 224), images(3, 224, 224)],
    "resnet50": lambda: [images(1, 224, 224), images(3, 131, 97)],
    "detr": lambda: [padded_images(1, 333, 401), padded_images(3, 160, 130)],
}


@both_exporters
@pytest.mark.parametrize("name", BATCHES)
def test_outputs_match(name, exporter):
    run = runner(name, exporter)
    for feeds in BATCHES[name]():
        actual, expected = run(feeds), models.load(name)(**tensors(feeds))
        accuracy.check(actual.values(), [expected[output].numpy() for output in actual])


@both_exporters
def test_distilgpt2_gives_the_same_64_tokens(exporter):
    run, model = runner("distilgpt2", exporter), models.load("distilgpt2")
    for texts in TEXTS[:1], TEXTS:
        feeds = tokenize("distilgpt2", texts, padding_side="left", pad_token="<|endoftext|>")
        actual = decoding.continue_text(run, feeds["input_ids"], feeds["attention_mask"], 64)
        expected = model.generate(
            **tensors(feeds), max_new_tokens=64, do_sample=False, eos_token_id=None
        )
        np.testing.assert_array_equal(actual, expected[:, -64:])


def generate(name, exporter, feeds, prompt, count):
    """Plait's tokens, once their logits are found to be those of transformers."""
    encoder, decoder = (runner(name, exporter, graph) for graph in ("encoder", "decoder"))
    tokens, logits = decoding.translate(
        encoder, decoder, feeds | {"decoder_input_ids": prompt}, count
    )
    history = np.hstack([prompt, tokens[:, :-1]])
    expected = models.load(name)(**tensors(feeds | {"decoder_input_ids": history})).logits[
        :, -count:
    ]
    accuracy.check([logits], [expected.numpy()])
    np.testing.assert_array_equal(tokens, expected.argmax(-1))
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.repository(name))
    ended = np.cumsum(tokens == tokenizer.eos_token_id, axis=1) > 0
    return [tokenizer.decode(row[~end]).strip() for row, end in zip(tokens, ended, strict=True)]


@both_exporters
def test_t5_translates(exporter):
    texts = ["The house is wonderful.", *TEXTS[:2]]
    feeds = tokenize("t5", [f"translate English to German: {text}" for text in texts])
    translations = generate("t5", exporter, feeds, np.zeros((3, 1), np.int64), 20)
    assert translations[0] == "Das Haus ist wunderbar."


@both_exporters
def test_whisper_hears_what_piper_says(exporter):
    voice = plait.Session(speech.voice())
    extractor = transformers.AutoFeatureExtractor.from_pretrained(models.repository("whisper"))
    step = speech.SAMPLE_RATE / extractor.sampling_rate
    # English, transcribed, with no timestamps.
    prompt = np.array([[50258, 50259, 50359, 50363]])
    for sentence in speech.SENTENCES:
        sound = voice.run(speech.feeds(sentence, noisy=True))["output"].ravel()
        # The voice starts at once, and Whisper then drops a short first word.
        sound = np.pad(sound, speech.SAMPLE_RATE // 2)
        sound = np.interp(np.arange(0, len(sound), step), np.arange(len(sound)), sound)
        feeds = dict(extractor(sound, sampling_rate=extractor.sampling_rate, return_tensors="np"))
        assert generate("whisper", exporter, feeds, prompt, 12) == [sentence]


@pytest.mark.filterwarnings("error::plait.torch.FallbackWarning")
@pytest.mark.parametrize("name", ["bert", "resnet50"])
def test_compiled_outputs_match(name):
    model = models.load(name)
    fast = torch.compile(model, backend=plait.torch.backend)
    for feeds in map(tensors, BATCHES[name]()):
        accuracy.check([fast(**feeds)[0].numpy()], [model(**feeds)[0].numpy()])
