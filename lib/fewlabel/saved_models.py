"""Opening a saved model of any kind."""

from typing import Any

from fewlabel.errors import InputError
from fewlabel.pipeline import stream_model  # noqa: F401 (a stored type is known once its module is imported)
from fewlabel.pipeline.trained import TrainedModel
from fewlabel.recommender import model  # noqa: F401 (the same)
from fewlabel.storage import Location
from fewlabel.store.models import model_folder, read_model


def opened(given: Any) -> tuple[TrainedModel, Location | None]:
    """The model, and its folder if it was given by path."""
    if isinstance(given, TrainedModel):
        return given, None
    found = read_model(folder := model_folder(Location.of(given)))
    if not isinstance(found, TrainedModel):
        raise InputError(f"The model in {folder} is damaged. Copy it again, or fit it again.")
    return found, folder
