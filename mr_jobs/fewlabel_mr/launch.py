"""Running a named job file, whose command line mixes fewlabel's options with mrjob's."""

import sys
from typing import NoReturn

from fewlabel.commands.catalog import command_named
from fewlabel.commands.cli import main, parser_for


def launch(command: str, method: str | None = None) -> NoReturn:
    """Options that the command knows are its own; each other one goes to mrjob, with the values that follow it."""
    known = parser_for(command, command_named(command))._option_string_actions
    ours = [command, "--engine", "mrjob", *(["--method", method] if method else [])]
    theirs: list[str] = []
    arguments = sys.argv[1:]
    while arguments:
        argument = arguments.pop(0)
        action = known.get(argument.partition("=")[0])
        if argument == "--":
            theirs, arguments = theirs + arguments, []
        elif action or not argument.startswith("-"):
            takes_value = action and action.nargs != 0 and "=" not in argument
            ours += [argument, arguments.pop(0)] if takes_value and arguments else [argument]
        else:
            has_value = arguments and not arguments[0].startswith("-") and "=" not in argument
            theirs += [argument, arguments.pop(0)] if has_value else [argument]
    sys.exit(main([*ours, "--", *theirs]))
