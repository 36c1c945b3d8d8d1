"""Which library's model a path holds, by its first bytes."""

import re

from fewlabel.errors import InputError
from fewlabel.imported.base import Predictor
from fewlabel.imported.onnx import OnnxPredictor
from fewlabel.imported.pmml import PmmlPredictor
from fewlabel.imported.xgboost import XGBoostPredictor
from fewlabel.storage import Location

_HEAD_BYTES = 4096
_PICKLE_ENDINGS = (".pkl", ".pickle", ".joblib", ".sav", ".pt", ".pth", ".ckpt", ".dill")
_PICKLE = re.compile(rb"\x80[\x02-\x05]|PK\x03\x04.*data\.pkl", re.DOTALL)
_OPENINGS: dict[type[Predictor], bytes] = {
    XGBoostPredictor: rb'\s*\{\s*"(learner|version)"|\{[LlIiU].{1,8}learner',
    PmmlPredictor: rb"(\xef\xbb\xbf)?\s*(<.*)?<(\w+:)?PMML\b",
    OnnxPredictor: rb"\x08[\x01-\x7f][\x12-\x7a]",
}


def is_spark_model(path: Location) -> bool:
    """The folder of one of our own Spark models has `metadata` too, beside an ordinary model."""
    return path.is_folder() and (path / "metadata").is_folder() and not (path / "model" / "model.json").exists()


def is_imported(path: Location) -> bool:
    return is_spark_model(path) or (path.exists() and not path.is_folder())


def predictor_for(file: Location) -> type[Predictor]:
    with file.open() as opened:
        head = opened.read(_HEAD_BYTES)
    for kind, opening in _OPENINGS.items():
        if re.match(opening, head, re.DOTALL):
            return kind
    if _PICKLE.match(head) or any(ending in _PICKLE_ENDINGS for ending in re.findall(r"\.\w+", file.name.lower())):
        raise InputError(
            f"{file} is a pickle, and opening one runs whatever code it holds, so fewlabel never does. Export the "
            "model as ONNX (skl2onnx, torch.onnx), or with XGBoost's save_model."
        )
    raise InputError(
        f"{file} holds no model that fewlabel can run. Give the --out folder of a finished run, a saved Spark ML "
        "model's folder, or a file of ONNX, PMML or XGBoost's JSON."
    )
