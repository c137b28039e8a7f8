"""Small PyTorch models, and wrappers that give those of Transformers plain tensors to export."""

from typing import Any

import torch
import transformers

VOCABULARY = 5000


class Tagger(torch.nn.Module):
    """Two recurrent layers in both directions, with seeded weights."""

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(VOCABULARY, 128)
        self.layers = kind(128, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.head = torch.nn.Linear(512, 20)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.head(self.layers(self.embedding(ids))[0])


class Spectrogram(torch.nn.Module):
    """The first step of a speech model: 25 ms frames, 10 ms apart."""

    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        window = torch.hann_window(400)
        return torch.stft(sound, 400, 160, window=window, return_complex=False).square().sum(-1)


class States(torch.nn.Module):
    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.encoder(ids, attention_mask=mask).last_hidden_state


class TranslationStep(torch.nn.Module):
    """A decoder's next token. `past` has its own keys and values, and then those of the source."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: torch.Tensor, states: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        own, source = transformers.DynamicCache(), transformers.DynamicCache()
        layers = len(past) // 4
        for index, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            (own if index < layers else source).update(key, value, index % layers)
        cache = transformers.EncoderDecoderCache(own, source)
        step = self.model(decoder_input_ids=ids, encoder_outputs=(states,), past_key_values=cache)
        return step.logits, *(half for layer in own.layers for half in (layer.keys, layer.values))
