"""Invents identities and harmless annotations, and burns them into films."""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FONTS = Path(matplotlib.get_data_path()) / "fonts/ttf"
SANS = FONTS / "DejaVuSans.ttf"

_STARTS = "Zor Quen Blix Vor Thal Mur Kes Drov Pell Yar Wim Gral Nix Ol Brä Fen Jus Hax Ték Ul Sko Cri".split()  # noqa: SIM905
_ENDS = "blat by wick ana ius ette ova quist ard imo enko ez ley ubu ström ini o a ix".split()  # noqa: SIM905
_MONTHS = (
    "January February March April May June July August September October November December",
    "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec",
    "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "ene feb mar abr may jun jul ago sep oct nov dic",
)
_LABELS = {
    "name": ["Name: ", "Patient: ", "NAME ", "Pt: ", "Nom: ", "Paciente: "],
    "date": ["DOB ", "DOB: ", "D.O.B. ", "Birth date: ", "geb. ", "Né le ", "Born ", "F. Nac. "],
    "number": ["MRN ", "MRN: ", "ID: ", "Patient ID ", "Pat.-Nr. ", "Acc# ", "NHS No "],
}


def _pick(options, rng):
    return options[rng.integers(len(options))]


def _digits(count, rng):
    return "".join(map(str, rng.integers(0, 10, count)))


def _name(rng):
    given, family = (_pick(_STARTS, rng) + _pick(_ENDS, rng) for _ in range(2))
    forms = ["{g} {f}", "{f}, {g}", "{f}^{g}", "{F} {g}", "{g} K. {f}", "{g[0]}. {f}"]
    return _pick(forms, rng).format(g=given, f=family, F=family.upper())


def _birth_date(rng):
    forms = [
        "{d:02}/{m:02}/{y}",
        "{m}/{d}/{y}",
        "{y}-{m:02}-{d:02}",
        "{d:02}.{m:02}.{y}",
        "{d} {n} {y}",
        "{d:02}-{s}-{y}",
        "{s} {d}, {y}",
        "{y}{m:02}{d:02}",
    ]
    month = rng.integers(12)
    names = {"n": _pick(_MONTHS, rng).split()[month], "s": _MONTHS[1].split()[month]}
    return _pick(forms, rng).format(d=rng.integers(1, 29), m=month + 1, y=rng.integers(1925, 2008), **names)


def _number(rng):
    return _pick(
        [
            _digits(rng.integers(7, 11), rng),
            _pick(["A", "H", "RX", "K"], rng) + _digits(7, rng),
            f"{_digits(3, rng)}-{_digits(2, rng)}-{_digits(4, rng)}",
            f"{_digits(3, rng)} {_digits(3, rng)} {_digits(4, rng)}",
        ],
        rng,
    )


def invented_identity(kind, rng, *, labelled):
    text = {"name": _name, "date": _birth_date, "number": _number}[kind](rng)
    text = _pick(_LABELS[kind], rng) + text if labelled else text
    return text.upper() if rng.random() < 0.5 else text


def harmless_text(rng):
    markers = ["PORTABLE", "AP SUPINE", "SEMI-ERECT", "PA UPRIGHT", "Mobile AP sitting", "LEFT LATERAL", "im Liegen"]
    time = f"{rng.integers(24):02}:{rng.integers(60):02}"
    initials = "".join(rng.choice(list("ABCDEFGHJKLMNPRSTW"), rng.integers(2, 4)))
    return _pick(
        [
            _pick(markers, rng),
            f"{_pick('LR', rng)} {_pick(markers, rng)} {initials}",
            f"{_pick('LR', rng)} {initials} {_digits(2, rng)}",
            f"{rng.integers(60, 130)} kVp {rng.uniform(1, 9):.1f} mAs",
            f"W:{rng.integers(4096)} L:{rng.integers(2048)}",
            f"PORTABLE {time}",
            f"{rng.integers(1, 29):02}/{rng.integers(1, 13):02}/{rng.integers(2012, 2026)} {time}",
            f"{_pick(['ANON', 'Subject ', 'CASE-', 'Patient 0'], rng)}{_digits(3, rng)}",
        ],
        rng,
    )


def font_of_height(path, height):
    """With capitals of about so many pixels."""
    share = -ImageFont.truetype(path, 100).getbbox("H", anchor="ls")[1] / 100
    return ImageFont.truetype(path, round(height / share))


def burn(film, text, place, height=12, shade=255, font=SANS):
    """The film with the text's top left corner at `place`, and a mask of its ink."""
    ink = Image.new("L", film.shape[1::-1])
    ImageDraw.Draw(ink).text(place, text, 255, font_of_height(font, height))
    cover = np.asarray(ink) / np.float32(255)
    opacity = cover[..., None] if film.ndim == 3 else cover
    return np.rint(film + (np.float32(shade) - film) * opacity).astype(film.dtype), cover > 0.25
