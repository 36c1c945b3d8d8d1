"""Writes docs/options.md from the options' declarations: `python scripts/write_reference.py`."""

from pathlib import Path

from fewlabel.commands.catalog import COMMANDS, command_named
from fewlabel.options import flag

PAGE = Path(__file__).parents[1] / "docs" / "options.md"


def table(declarations):
    lines = ["| option | default | meaning |", "|---|---|---|"]
    for each in declarations:
        name = flag(f"no_{each.name}" if each.default is True else each.name)
        default = ",".join(map(str, each.default or ())) if each.many else each.default
        shown = "" if default in (None, "") or each.kind is bool else f"`{default}`"
        meaning = ("turns off: " if each.default is True else "") + each.help
        choices = f" ({', '.join(f'`{choice}`' for choice in each.choices)})" if each.choices else ""
        lines.append(f"| `{name}` | {shown} | " + (meaning + choices).replace("|", "\\|") + " |")
    return lines if len(lines) > 2 else []


def reference():
    takers, methods = {}, {}
    for name in COMMANDS:
        command = command_named(name)
        for options in command.options:
            takers.setdefault(options, []).append(f"`{name}`")
        for method, learner in (command.methods or {}).items():
            methods.setdefault(learner, f"`{name} --method {method}`")
    lines = [
        "# Options",
        "`scripts/write_reference.py` writes this page. In Python, `--max-iter` is `max_iter`, and on",
    ]
    lines.append("an Estimator `maxIter`.")
    for options, names in takers.items():
        lines += ["", f"## {options.__doc__.splitlines()[0].rstrip('.')}", f"For {', '.join(names)}.", ""]
        lines += table(options.declarations().values())
    for learner, title in methods.items():
        lines += ["", f"## {title}", learner.__doc__.splitlines()[0], "", *table(learner.declarations().values())]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
