import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewlabel import InputError
from fewlabel.blocks import Rows
from fewlabel.validation.resampling import KFold, Known, LeaveOneOut, Subsample


def known_of(target, unit=None, unscored=None):
    return Known.of(Rows(np.arange(len(target)), np.zeros((len(target), 1)), np.asarray(target)), unit, unscored)


@given(st.lists(st.integers(-1, 3), min_size=2, max_size=60), st.integers(2, 7), st.integers(0, 99))
def test_folds_test_each_label_that_can_be_spared_once_and_evenly_by_class(target, folds, seed):
    known = known_of(target)
    tests = KFold(folds).tests(known, seed)
    spare = [at for at, each in enumerate(known.target) if target.count(each) > 1]
    assert sorted(at for test in tests for at in test) == spare
    counts = np.array([np.bincount(known.target[test], minlength=4) for test in tests])
    assert not tests or np.ptp(counts, axis=0).max() <= 1


@pytest.mark.parametrize("resampling", [KFold(3, repeats=2), LeaveOneOut(), Subsample(4)])
def test_a_group_is_tested_whole_and_rows_picked_as_uncertain_never(resampling):
    group = np.random.default_rng(0).integers(12, size=90)
    tests = resampling.tests(known_of(np.arange(90) % 3, group, unscored=np.arange(10)), 0)
    assert len(tests) == {KFold: 6, LeaveOneOut: 12, Subsample: 4}[type(resampling)]
    for test in tests:
        assert test.tolist() == [row for row in range(10, 90) if group[row] in group[test]]


def test_subsamples_differ_and_keep_the_class_shares():
    known = known_of([0] * 80 + [1] * 20)
    tests = Subsample(5, 0.25).tests(known, 0)
    assert [np.bincount(known.target[test]).tolist() for test in tests] == [[20, 5]] * 5
    assert len({tuple(test) for test in tests}) == 5


def test_leaving_out_each_of_very_many_rows_is_refused():
    with pytest.raises(InputError, match="Use kfold"):
        LeaveOneOut().tests(known_of(np.arange(3000) % 2), 0)
