"""The figures behind a stored GPU's peaks. They are those of the catalogue that wrote it, whoever reads it.

A document holds them only where a site's catalogue made them differ from the shipped one's.
"""

from typing import NamedTuple

from pydantic import ValidationError

from topology.hardware.catalogue import Catalogue, architecture, catalogue, identify, shipped_catalogue
from topology.hardware.datasheets import Architecture, checked
from topology.hardware.peaks import rate_class_by_name
from topology.model.devices import Datasheet, Gpu
from topology.model.errors import TopologyError
from topology.model.record import first_fault


class Figures(NamedTuple):
    """A GPU's figures as its datasheet and its architecture give them. The fields are those of `Datasheet`."""

    sm_count: int | None
    mhz: float | None
    memory_bytes: int | None
    rate_class: str
    architecture: Architecture | None


def figures_in(known: Catalogue, gpu: Gpu) -> Figures:
    """What one catalogue says of a GPU."""
    design = architecture(gpu.arch, known)
    model = identify(gpu.product, within=known)
    if model is None:
        return Figures(None, None, None, rate_class_by_name(gpu.model), design)
    return Figures(model.sm_count, model.mhz, round(model.memory_gib * 2**30), model.rate_class, design)


def with_datasheet(gpu: Gpu) -> Gpu:
    """A GPU that has just been given its peaks, with the figures behind them if a reader could not look those up."""
    if gpu.peaks is None or catalogue() is shipped_catalogue():
        return gpu
    figures = figures_in(catalogue(), gpu)
    if figures == figures_in(shipped_catalogue(), gpu):
        return gpu
    design = figures.architecture._asdict() if figures.architecture else None
    datasheet = Datasheet.model_validate(figures._asdict() | {"architecture": design})
    return gpu.replace(peaks=gpu.peaks.replace(datasheet=datasheet))


def figures_of(gpu: Gpu) -> Figures:
    """The figures behind a stored GPU's peaks. The reader's own catalogue supplies only what nothing else has."""
    if gpu.peaks and gpu.peaks.datasheet:
        sheet = gpu.peaks.datasheet
        try:
            design = checked(Architecture, sheet.architecture) if sheet.architecture else None
        except ValidationError as error:
            raise TopologyError(f"the architecture stored for {gpu.id} is not valid: {first_fault(error)}") from None
        figures = Figures(sheet.sm_count, sheet.mhz, sheet.memory_bytes, sheet.rate_class, design)
    elif identify(gpu.product, within=shipped_catalogue()):
        figures = figures_in(shipped_catalogue(), gpu)
    else:  # a document of version 1 may name a site's product
        figures = figures_in(catalogue(), gpu)._replace(architecture=architecture(gpu.arch, shipped_catalogue()))
    return figures._replace(architecture=figures.architecture or architecture(gpu.arch))
