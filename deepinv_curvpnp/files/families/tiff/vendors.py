"""The pixel sizes in microscopes' own flavours of TIFF."""

import re

from tifffile import TiffFile

from ...header import Step


def spacing(file: TiffFile) -> dict[str, Step]:
    """The steps that Zeiss's LSM, MetaMorph's STK, Olympus's FluoView or Aperio's SVS declares."""
    steps = {}
    if lsm := file.lsm_metadata:
        steps = {axis: Step.of(float(lsm.get(f"VoxelSize{axis}", 0)), "m") for axis in "XYZ"}
        steps["T"] = Step(float(lsm.get("TimeIntervall", 0)), "s")
    elif (stk := file.stk_metadata) and stk.get("SpatialCalibration"):
        sizes = {"X": stk.get("XCalibration", 0), "Y": stk.get("YCalibration", 0), "Z": stk.get("ZDistance", [0])[0]}
        steps = {axis: Step.of(abs(float(size)), str(stk.get("CalibrationUnits", ""))) for axis, size in sizes.items()}
    elif fluoview := file.fluoview_metadata:
        for name, _, _, size, unit in fluoview.get("Dimensions", ()):
            if name.upper() in ("X", "Y", "Z", "T"):
                steps[name.upper()] = Step.of(abs(float(size)), unit)
    elif file.is_svs and (found := re.search(r"\|MPP = ([\d.]+)", file.pages.first.description)):
        steps = dict.fromkeys("XY", Step(float(found[1]), "um"))
    return {axis: step for axis, step in steps.items() if step.size > 0}
