"""PSNRs that others have published. All but CurvPnP, DPIR+ and C-UNet were given the noise level.

Sources: Zhang et al. 2021 (DRUNet), Zhang, Van Gool and Timofte 2020 (USRNet), the CurvPnP paper's Tables 1, 2 and 6,
and Kong and Yang's comparison of colour denoisers (CBM3D at its best setting).
"""

_PAPER = ("noise 20", "noise 35", "noise 50")
_GREY = tuple(f"grey, {name}" for name in _PAPER)
_USUAL = ("noise 15", "noise 25", "noise 50")
_SR = ("gaussian:0.7, x2, noise 8", "gaussian:0.7, x2, noise 16")
_USRNET = ("usrnet_2, x2, noise 0", "usrnet_2, x3, noise 2.55", "usrnet_2, x3, noise 7.65", "usrnet_4, x4, noise 0")

#: By image set: the rows' names, the method, and its figure in each row.
_FIGURES: dict[str, list[tuple[tuple[str, ...], str, tuple[float, ...]]]] = {
    "cbsd68": [(_USUAL, "DRUNet", (34.30, 31.69, 28.51)), (_USRNET, "USRNet", (30.96, 27.40, 26.52, 26.29))],
    "set12": [(_USUAL, "DRUNet", (33.25, 30.94, 27.90))],
    "mcmaster": [(_USUAL, "DRUNet", (35.40, 33.14, 30.08))],
    "urban100": [
        (_PAPER, "DRUNet", (33.56, 31.15, 29.61)),
        (_PAPER, "C-UNet", (33.63, 31.27, 29.76)),
        (_GREY, "DRUNet", (32.12, 29.58, 27.96)),
        (_GREY, "C-UNet", (32.18, 29.69, 28.12)),
    ],
    "cc15": [
        (_PAPER, "DRUNet", (39.92, 37.34, 35.63)),
        (_PAPER, "C-UNet", (40.10, 37.57, 35.91)),
        (_GREY, "DRUNet", (38.57, 35.89, 34.10)),
        (_GREY, "C-UNet", (38.73, 36.09, 34.36)),
        (_SR, "DPIR", (39.97, 37.15)),
        (_SR, "DPIR+", (38.73, 36.09)),
        (_SR, "CurvPnP", (40.11, 37.44)),
        (("real noise",), "CBM3D", (37.95,)),
    ],
    "polyu": [
        (_PAPER, "DRUNet", (41.21, 39.19, 37.78)),
        (_PAPER, "C-UNet", (41.35, 39.38, 38.02)),
        (_SR, "DPIR", (40.82, 38.78)),
        (_SR, "CurvPnP", (40.88, 38.97)),
        (("real noise",), "CBM3D", (38.81,)),
    ],
}


def published(images: str, row: str) -> str:
    """What others report for a row on the image set of this name, if anything."""
    entries = _FIGURES.get(images.lower(), [])
    return "; ".join(f"{method} {figures[rows.index(row)]:.2f}" for rows, method, figures in entries if row in rows)
