"""A Piper voice, as it is published: an ONNX file from phonemes to sound."""

import json
from pathlib import Path

import huggingface_hub
import numpy as np

SAMPLE_RATE = 22050
# With the phonemes that eSpeak would give them.
SENTENCES = {
    "The weather is nice today.": "ðə wˈɛðɚɹ ɪz nˈaɪs tədˈeɪ.",  # noqa: RUF001
    "Please open the window and close the door.": "plˈiːz ˈoʊpən ðə wˈɪndoʊ ænd klˈoʊz ðə dˈoːɹ.",  # noqa: RUF001
}


def voice(suffix=""):
    name = f"en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx{suffix}"
    return Path(huggingface_hub.hf_hub_download("rhasspy/piper-voices", name))


def feeds(sentence, *, noisy):
    settings = json.loads(voice(".json").read_text(encoding="utf-8"))
    # Piper marks the start and the end, and puts a blank after every symbol but the last.
    symbols = "_".join(f"^{SENTENCES[sentence]}$")
    ids = [number for symbol in symbols for number in settings["phoneme_id_map"][symbol]]
    scales = settings["inference"]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.float32([noisy * scales["noise_scale"], 1, noisy * scales["noise_w"]]),
    }
