"""The commands run in processes of their own, since a JVM cannot share its signals with pytest's fault handler."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

import fewlabel
from support.tables import rows_of, write_parts

DOCUMENT = """<?xml version="1.0" encoding="UTF-8"?>
<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>
<DataDictionary>
  <DataField name="size" optype="continuous" dataType="double"/>
  <DataField name="zone" optype="categorical" dataType="string"/>
  {target}
</DataDictionary>
<RegressionModel {function}>
  <MiningSchema>
    <MiningField name="size" missingValueReplacement="0.25"/><MiningField name="zone"/>
    <MiningField name="y" usageType="target"/>
  </MiningSchema>{output}
  <RegressionTable intercept="-1" {first}>
    <NumericPredictor name="size" coefficient="2"/>
    <CategoricalPredictor name="zone" value="a &quot;b&quot;" coefficient="1.5"/>
  </RegressionTable>
  {second}
</RegressionModel></PMML>"""
REGRESSION = DOCUMENT.format(
    target='<DataField name="y" optype="continuous" dataType="double"/>',
    function='functionName="regression"',
    first="",
    second="",
    output="",
)
CLASSIFIER = DOCUMENT.format(
    target='<DataField name="y" optype="categorical" dataType="integer"><Value value="0"/><Value value="7"/>'
    "</DataField>",
    function='functionName="classification" normalizationMethod="logit"',
    first='targetCategory="7"',
    second='<RegressionTable intercept="0" targetCategory="0"/>',
    # As sklearn2pmml writes it: no output for the class itself.
    output='<Output><OutputField name="p(7)" optype="continuous" dataType="double" feature="probability" value="7"/>'
    "</Output>",
)
SIZE = np.random.default_rng(0).normal(size=30)
TABLE = pa.table({"zone": ['a "b"', "c"] * 15, "size": pa.array(SIZE, mask=np.arange(30) == 3)})
MARGIN = 2 * np.where(np.arange(30) == 3, 0.25, SIZE) - 1 + np.tile([1.5, 0], 15)


def predicted(document, folder, *options, table=TABLE, encoding="UTF-8"):
    (folder / "model.pmml").write_text(document.replace("UTF-8", encoding), encoding)
    arguments = [folder / "model.pmml", write_parts(table, folder / "in", 3), "--out", folder / "out", *options]
    done = subprocess.run([sys.executable, "-m", "fewlabel", "predict", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return rows_of(folder / "out")


@pytest.mark.jvm
def test_a_classifier_gives_the_documents_probabilities_and_typed_classes(tmp_path):
    rows = predicted(CLASSIFIER, tmp_path, "--probabilities")
    assert rows["prediction"].to_pylist() == np.where(MARGIN > 0, 7, 0).tolist()
    np.testing.assert_allclose(rows["probability_7"], expit(MARGIN), atol=1e-14)


@pytest.mark.jvm
def test_a_regression_keeps_every_digit_on_mrjob(tmp_path):
    np.testing.assert_allclose(predicted(REGRESSION, tmp_path, "--engine=mrjob")["prediction"], MARGIN, atol=1e-14)


@pytest.mark.jvm
def test_categories_match_in_the_documents_own_encoding_and_any_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    document, table = REGRESSION.replace("a &quot;b&quot;", "Köln"), TABLE.set_column(0, "zone", [["Köln", "c"] * 15])
    rows = predicted(document, tmp_path, table=table, encoding="ISO-8859-1")
    np.testing.assert_allclose(rows["prediction"], MARGIN, atol=1e-14)


def test_a_document_that_is_not_in_its_encoding_is_refused(tmp_path):
    (tmp_path / "model.pmml").write_text(REGRESSION.replace("zone", "région"), "cp1252")
    with pytest.raises(fewlabel.InputError, match="cannot be read as UTF-8"):
        fewlabel.predict(tmp_path / "model.pmml", TABLE)


def test_a_doctype_is_refused(tmp_path):
    (tmp_path / "model.pmml").write_text(REGRESSION.replace("<PMML", "<!DOCTYPE PMML>\n<PMML"))
    with pytest.raises(fewlabel.InputError, match="DOCTYPE"):
        fewlabel.predict(tmp_path / "model.pmml", TABLE)
