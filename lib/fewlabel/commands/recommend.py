"""`recommend`: learn from events, and list each user's best items."""

from typing import Any

from fewlabel.commands.command import Command
from fewlabel.recommender.model import recommend
from fewlabel.recommender.options import RECOMMEND_OPTIONS
from fewlabel.recommender.parameters import METHOD, Settings

RECOMMENDER: dict[str, Any] = {f"{METHOD} (of recommend)": Settings}
"""For the `methods` of the commands that continue a recommender."""
RECOMMEND = Command(recommend, ("INPUT",), RECOMMEND_OPTIONS)
