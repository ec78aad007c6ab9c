"""Sounds for the tests, in each format, written by soundfile."""

import functools
import io

import numpy as np
import soundfile

FORMATS = {
    "wav": {"format": "WAV", "subtype": "PCM_16"},
    "flac": {"format": "FLAC", "subtype": "PCM_16"},
    "ogg": {"format": "OGG", "subtype": "VORBIS"},
    "opus": {"format": "OGG", "subtype": "OPUS"},
    "mp3": {"format": "MP3"},
}


def sound(frames, channels=1):
    """A rising tone with some noise, which differs in each channel."""
    time = np.arange(frames)[:, None] / 16000
    tone = np.sin(2 * np.pi * 200 * time * (1 + time / 4 + np.arange(channels)))
    return 0.4 * tone + np.random.default_rng(0).normal(0, 0.03, (frames, channels))


def encoded(samples, rate=16000, **how):
    soundfile.write(out := io.BytesIO(), samples, rate, **how)
    return out.getvalue()


@functools.cache
def recording(kind, frames=16000, channels=1, rate=16000):
    return encoded(sound(frames, channels), rate, **FORMATS[kind])


def by_soundfile(data):
    """The samples, as [channels, frames]."""
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        return file.read(dtype="float32", always_2d=True).T


def flac_from_a_pipe(data):
    """The 36 bits that count the frames are 0."""
    return data[:21] + bytes([data[21] & 0xF0, 0, 0, 0, 0]) + data[26:]


def mp3_from_a_pipe(data):
    """It lacks the first packet, which is the Xing header."""
    return data[data.index(data[:2], data.index(b"LAME") + 36) :]


def id3_tag(size):
    return b"ID3\4\0\0" + bytes([0, 0, size >> 7, size & 127]) + bytes(size)
