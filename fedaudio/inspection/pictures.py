"""The pictures that only an inspection draws."""

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedaudio.audio import SAMPLE_RATE
from fedaudio.data.split import Split
from fedaudio.inspection.sample import Sample
from fedaudio.results.plots.matrices import confusions, panels_across
from fedaudio.results.plots.style import COLOURS, styled, wrapped

_WINDOW, _HOP, _MOST_FRAMES = 512, 80, 4000
_DECIBELS_SHOWN = 80


@styled()
def client_sizes(sizes: np.ndarray, title: str) -> Figure:
    figure = Figure((7, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.stairs(np.sort(sizes)[::-1], np.arange(len(sizes) + 1) + 0.5, fill=True, color=COLOURS[1])
    axes.set(title=wrapped(title, 80), xlabel="Clients, largest first", ylabel="Training clips")
    axes.margins(x=0)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


@styled()
def label_errors(split: Split, title: str) -> Figure:
    """As they fell: over all clients, and for those with the most, since each may have its own matrix."""
    classes, owners = split.corpus.classes, split.owners
    true, given = split.true_labels("train"), split.labels["train"]
    errors = np.bincount(owners, true != given)
    worst = np.argsort(-errors, kind="stable")[: panels_across(len(classes)) - 1]
    panels = {"All clients": owners >= 0} | {f"Client {c}": owners == c for c in worst if errors[c]}
    matrices = {}
    for name, own in panels.items():
        counts = np.bincount(true[own] * len(classes) + given[own], minlength=len(classes) ** 2)
        matrices[f"{name}: {(true != given)[own].mean():.0%} wrong"] = counts.reshape(len(classes), -1)
    figure = confusions(matrices, classes, title)
    figure.supxlabel("Label given")
    return figure


@styled()
def spectrograms(sample: Sample, title: str) -> Figure:
    """On one colour scale."""
    powers = {name: _decibels(waveform) for name, waveform in sample.waveforms.items()}
    loudest = max(power.max() for power in powers.values())
    figure = Figure((7, 1 + 2 * len(powers)), layout="constrained")
    panels = figure.subplots(len(powers), sharex=True, squeeze=False).ravel()
    for axes, (name, power) in zip(panels, powers.items(), strict=True):
        extent = 0, len(sample.waveforms[name]) / SAMPLE_RATE, 0, SAMPLE_RATE / 2000
        image = axes.imshow(
            power - loudest,
            "magma",
            aspect="auto",
            origin="lower",
            extent=extent,
            vmin=-_DECIBELS_SHOWN,
            vmax=0,
        )
        snr_db = sample.snr_db if name == "noisy" else None
        axes.set(title=name.title() + ("" if snr_db is None else f": SNR {snr_db:z.2f} dB"), ylabel="kHz")
    panels[-1].set_xlabel("Seconds")
    figure.colorbar(image, ax=panels, label="dB from the loudest")
    figure.suptitle(wrapped(title, 80))
    return figure


def _decibels(waveform: np.ndarray) -> np.ndarray:
    hop, window = max(_HOP, len(waveform) // _MOST_FRAMES), torch.hann_window(_WINDOW)
    spectrum = torch.stft(
        torch.tensor(waveform), _WINDOW, hop, window=window, pad_mode="constant", return_complex=True
    )
    return 20 * np.log10(spectrum.abs().numpy() + 1e-12)
