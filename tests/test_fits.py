import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from deepinv_curvpnp.files.images import read_header, read_image

from .pictures import pixels, rewritten

SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 3.0, "CRPIX2": 4, "CRVAL1": 10.0, "CRVAL2": 40.0}
MATRIX = {"CD1_1": -1e-2, "CD1_2": 2e-3, "CD2_1": 3e-3, "CD2_2": 1e-2}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2, "A_2_0": 0.01, "B_1_1": 0.02}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.fits"


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "uint32", "uint64", "float32", "float64"])
@pytest.mark.parametrize("compressed", [False, True])
def test_values_and_cards_come_back(path, dtype, compressed):
    data, cards = pixels((2, 1, 9, 7), dtype), fits.Header({"OBJECT": "M 31", "HISTORY": "flat-fielded"})
    if compressed:
        unit = fits.CompImageHDU(data, cards, compression_type="GZIP_1", quantize_level=0)
    else:
        unit = fits.PrimaryHDU(data, cards)
    unit.writeto(path, checksum=True)
    assert np.array_equal(read_image(path)[0], data) and read_header(path).dtype == dtype
    with fits.open(rewritten(path), checksum=True) as file:
        assert file[-1].verify_checksum() != 0
        assert np.array_equal(file[-1].data, data) and file[-1].data.dtype.name == dtype
        assert file[-1].header["OBJECT"] == "M 31" and file[-1].header["HISTORY"][0] == "flat-fielded"


@pytest.mark.parametrize(
    ("cards", "nodata"), [({}, -32768), ({"BZERO": 32768}, 0), ({"BSCALE": 0.5, "BZERO": 100}, np.nan)]
)
def test_scaling_and_blanks(path, cards, nodata):
    unit = fits.PrimaryHDU(stored := pixels((9, 7), "int16"))
    unit.data[0, 0] = -32768
    unit.header.update(cards | {"BLANK": -32768})
    unit.writeto(path)
    expected = stored * float(cards.get("BSCALE", 1)) + cards.get("BZERO", 0)
    expected[0, 0] = nodata
    for one in (path, rewritten(path)):
        assert np.array_equal(read_image(one)[0][0, 0], expected, equal_nan=True)
    assert np.array_equal(read_header(path).nodata, nodata, equal_nan=True)
    assert np.array_equal(fits.getdata(rewritten(path)), fits.getdata(path), equal_nan=True)


@pytest.mark.parametrize(
    "cards", [{"CDELT1": -0.01, "CDELT2": 0.02}, MATRIX, {"PC1_1": 0.01, "PC1_2": 0.002, "PC2_2": 0.01}, MATRIX | SIP]
)
@pytest.mark.parametrize(("origin", "place"), [(None, (7, 16)), ((0, 0.5), (6.5, 15))])
def test_the_sky_stays_where_it_is(path, cards, origin, place):
    fits.writeto(path, pixels((9, 7), "float32"), fits.Header(SKY | cards))
    before, after = (WCS(fits.getheader(one)) for one in (path, rewritten(path, factor=3, origin=origin)))
    assert np.allclose(after.all_pix2world(*place, 0), before.all_pix2world(2, 5, 0), 0, 1e-9)


def test_each_chip_is_restored_and_the_rest_is_carried(path):
    chips, mask = pixels((2, 9, 7), "float32"), pixels((9, 7), "uint16")
    table = fits.BinTableHDU.from_columns([fits.Column("flux", "E", array=[1.0, 2.0])], name="STARS")
    units = [fits.ImageHDU(data, name=name) for name, data in (("SCI", chips[0]), ("DQ", mask), ("SCI", chips[1]))]
    units.append(fits.ImageHDU(chips[0], name="ERR"))
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"TELESCOP": "T"})), *units, table]).writeto(path)
    found, header = read_image(path)
    assert np.array_equal(found[:, 0], chips) and "DQ, ERR" in header.notes[0]
    assert fits.FITSDiff(path, rewritten(path)).identical
    with fits.open(rewritten(path, factor=2)) as file:
        assert np.array_equal(file["DQ"].data[::2, ::2], mask) and file["STARS"].data["flux"].tolist() == [1, 2]


def test_what_cannot_be_restored_is_named(path):
    fits.writeto(path, pixels((90, 70), "int16"), fits.Header({"CPDIS1": "Lookup"}))
    with pytest.raises(ValueError, match="distortion"):
        read_header(path).check_size(2)
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(ValueError, match="truncated"):
        read_image(path)
    for data, cards, cause in ((np.ones(9), {}, "no image"), (np.ones((9, 7)), {"BAYERPAT": "RGGB"}, "debayer")):
        fits.writeto(path, data, fits.Header(cards), overwrite=True)
        with pytest.raises(ValueError, match=cause):
            read_header(path)


def test_without_astropy_the_extra_is_named(path, monkeypatch):
    fits.writeto(path, np.ones((9, 7)))
    monkeypatch.setitem(sys.modules, "astropy.io", None)
    monkeypatch.delitem(sys.modules, "deepinv_curvpnp.files.families.fits", raising=False)
    with pytest.raises(ValueError, match=r"deepinv-curvpnp\[fits\]"):
        read_header(path)
