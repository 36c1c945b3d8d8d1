from dataclasses import dataclass

import pytest

from fewlabel import InputError
from fewlabel.options import Options, configured, name_and_value, option


@dataclass(frozen=True, kw_only=True)
class Search(Options):
    max_iter: int = option(10, "most steps", at_least=1)
    warm: bool = option(True, "start from the last answer")


def test_assignments_take_flags_spelling_and_words_for_switches():
    assert configured(Search(), ["--max-iter = 3", "warm=False"], "search") == Search(max_iter=3, warm=False)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("warm", "NAME=VALUE"), ("=3", "NAME=VALUE"), ("warm=no", "true or false"), ("wram=1", "'warm'")],
)
def test_a_wrong_assignment_is_named(setting, message):
    with pytest.raises(InputError, match=message):
        configured(Search(), [setting], "search")


def test_another_programs_option_keeps_its_name_and_its_value():
    assert name_and_value("kafka.group-id= a=b", "--source-option") == ("kafka.group-id", " a=b")
