import numpy as np

from tests.python.operators.harness import case, cases, check, data, formula, runtime, scalar


def transform(x, length=None, *, axis=-2, inverse=0, onesided=0):
    signal = x.astype(np.float64) @ [1, 1j][: x.shape[-1]]
    function = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]][inverse][onesided]
    y = function(signal, None if length is None else int(length), axis % x.ndim)
    return np.stack([y.real, y.imag] if np.iscomplexobj(y) else [y], -1).astype(x.dtype)


def dft(*runs, **attributes):
    return case("DFT", 20, *runs, peer=formula(lambda *xs: transform(*xs, **attributes)), **attributes)


@cases(
    # One product; a split; a prime; a prime factor; no rows.
    dft(
        *(
            [data(rows, n, 2)]
            for rows, n in [(2, 1), (3, 20), (2, 33), (2, 1000), (1, 521), (1, 1042), (0, 6)]
        )
    ),
    dft([data(2, 7, 1)], [data(1, 600, 1)], onesided=1),
    dft([data(2, 9, 2)], [data(1, 523, 2)], inverse=1),
    dft([data(2, 5, 2)], [data(1, 301, 2)], inverse=1, onesided=1),
    dft(*([data(2, 6, 2), scalar(n)] for n in (1, 4, 9, 10, 15)), inverse=1, onesided=1),
    dft(*([data(6, 1), scalar(n, np.int32)] for n in (4, 11, 70)), onesided=1),
    dft([data(2, 0, 1), scalar(3)]),
    dft([data(1, 2**15, 1)]),
    dft([data(2, 541, 2, dtype=np.float64)], [data(2, 8, 1, dtype=np.float64)]),
    dft([data(2, 12, 1, dtype=np.float16)]),
    case("DFT", 20, *([data(3, 4, 5, 2), None, scalar(axis)] for axis in (0, 1, -2, -4))),
    case("DFT", 17, [data(2, 3, 4, 1)], [data(1, 5, 2, 2)]),
    case("DFT", 17, [data(2, 3, 4, 1)], axis=-2, onesided=1),
)
def test_fourier_transform(case):
    check(case)


@cases(
    case("STFT", 17, *([data(2, n, 1), scalar(5), data(20), scalar(20)] for n in (20, 24, 63))),
    case("STFT", 17, [data(2, 40), scalar(5), data(9)], peer=runtime),
    case("STFT", 17, *([data(1, 90, 2), scalar(7), None, scalar(n)] for n in (8, 45)), onesided=0),
    case("STFT", 17, [data(1, 2100, 1), scalar(512), data(1024)]),
    case("STFT", 17, [data(2, 6, 1, dtype=np.float64), scalar(1, np.int32)]),
    case(
        "MelWeightMatrix",
        17,
        *(
            [scalar(bands), scalar(length), scalar(rate), np.float32(low), np.float32(high)]
            for bands, length, rate, low, high in [(80, 400, 16000, 0, 8000), (5, 33, 8192, 120, 3000)]
        ),
        peer=runtime,
    ),
)
def test_spectrogram(case):
    check(case)
