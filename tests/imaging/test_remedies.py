"""Cropping and equalising, as an export, training and prediction all do them."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hilum.imaging.remedies import equalised, remedied

PICTURES = arrays(np.uint8, (12, 9), elements=st.integers(0, 255)).filter(np.ptp)
LUNGS = np.zeros((12, 9), bool)
LUNGS[2:10, 1:4] = True


@given(PICTURES)
def test_equalising_is_what_opencv_does(picture):
    assert np.abs(equalised(picture).astype(int) - cv2.equalizeHist(picture)).max() <= 1


@given(PICTURES, st.integers(0, 1000))
def test_no_rising_tone_curve_changes_an_equalised_picture(picture, seed):
    curve = np.random.default_rng(seed).integers(1, 256, 256).cumsum().astype(np.uint16)
    assert (equalised(curve[picture]) == equalised(picture * np.uint16(257))).all()
    assert equalised(curve[picture]).max() == 65535


@given(PICTURES, PICTURES)
def test_nothing_outside_the_lungs_survives_cropping_even_through_the_histogram(picture, other):
    both = ("cropping", "normalising")
    prepared = remedied(picture, both, LUNGS)
    assert (prepared == remedied(np.where(LUNGS, picture, other), both, LUNGS)).all()
    assert not prepared[~LUNGS].any()
