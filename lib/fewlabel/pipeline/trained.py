"""A model as users hold it."""

import os
from dataclasses import dataclass
from typing import Any

from fewlabel.blocks import LocalEngine
from fewlabel.errors import InputError
from fewlabel.options import from_keywords
from fewlabel.pipeline import applying
from fewlabel.pipeline.fitted import FittedModel
from fewlabel.pipeline.result import Result
from fewlabel.storable import storable
from fewlabel.storage import Location
from fewlabel.store.models import write_model


@storable("model")
@dataclass(frozen=True, kw_only=True)
class TrainedModel(FittedModel):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a new or empty folder."""
        folder = Location.of(path)
        if folder.exists() and (not folder.is_folder() or folder.files()):
            raise InputError(f"{folder} is not empty. Name a new folder.")
        write_model(self, folder, LocalEngine())

    def predict(self, data: Any, **options: Any) -> Result:
        """The same as `fewlabel.predict(model, data)`."""
        return self.run_predict(data, from_keywords(options))

    def update(self, data: Any, **options: Any) -> Result:
        """The same as `fewlabel.update(model, data)`."""
        return self.run_update(data, from_keywords(options))

    def run_predict(self, data: Any, given: dict[str, Any], folder: Location | None = None) -> Result:
        """`folder` is where the model was loaded from, which lets the run resume."""
        return applying.predict(self, data, given, folder)

    def run_update(self, data: Any, given: dict[str, Any], folder: Location | None = None) -> Result:
        return applying.update(self, data, given, folder)
