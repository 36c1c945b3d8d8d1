from random import Random

from fewlabel.errors import InputError
from support.cells import cells_at, saved
from support.layouts import damaged, random_file, random_table


def test_random_tables_in_random_formats_and_layouts_give_back_their_cells(tmp_path):
    for seed in range(200):
        table = random_table(random := Random(seed))
        name, content, encoding = random_file(random, table)
        assert cells_at(saved(tmp_path, content, name), encoding=encoding) == table, seed


def test_a_damaged_file_is_read_or_refused_by_name(tmp_path):
    refusals = []
    for seed in range(200):
        name, content, encoding = random_file(random := Random(seed), random_table(random))
        try:
            cells_at(saved(tmp_path, damaged(random, content), name), encoding=encoding)
        except InputError as error:
            refusals.append(name in str(error))
    assert all(refusals)
    assert 50 < len(refusals) < 200
