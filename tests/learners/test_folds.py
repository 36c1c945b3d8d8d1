import numpy as np

from fewlabel.blocks import Rows
from fewlabel.learners.folds import NEVER_HELD_OUT, can_be_held_out, stratified_folds


def test_folds_share_each_class_evenly_and_spare_lone_labels_and_unlabelled_rows():
    target = np.random.default_rng(0).permutation(np.repeat([-1, 0, 1, 2], [9, 7, 1, 5]))
    rows = Rows(np.arange(22), np.zeros((22, 1)), target)
    folds = stratified_folds(rows, 3, seed=0, among=can_be_held_out(rows))
    assert set(target[folds == NEVER_HELD_OUT]) == {-1, 1}
    assert [sorted(np.bincount(folds[target == kind])) for kind in (0, 2)] == [[2, 2, 3], [1, 2, 2]]
    assert np.bincount(folds[folds != NEVER_HELD_OUT]).tolist() == [4, 4, 4]
