"""Write flags.md, the reference of the command's flags, from the command itself."""

from collections import defaultdict
from pathlib import Path

import typer

from ammd.cli import app

PAGE = Path(__file__).with_name("flags.md")
SHARED_PANEL = "Reading the data"
INTRODUCTION = """# Flags

`ammd COMMAND --help` prints the same. `docs/make_flags.py` writes this page from the code.
"""


def row(parameter):
    names = [name for name in (*parameter.opts, *parameter.secondary_opts) if name.startswith("--")]
    typed = " ".join(filter(None, [", ".join(names), parameter.metavar])) or parameter.name.upper()
    shows_default = parameter.show_default and parameter.default not in (None, False)
    default = f" Default: `{parameter.default}`." if shows_default or parameter.name == "seed" else ""
    return f"| `{typed}` | {parameter.help}{default} |".replace("T|NK", r"T\|NK")


def section(title, text, rows):
    return "\n".join([f"## {title}", "", text, "", "| Flag | Meaning |", "|---|---|", *rows, ""])


def page():
    sections, shared, readers = [INTRODUCTION], {}, defaultdict(list)
    for name, command in typer.main.get_command(app).commands.items():
        own = [each for each in command.params if each.rich_help_panel != SHARED_PANEL]
        sections.append(section(f"`ammd {name}`", command.help, map(row, own)))
        for parameter in command.params:
            if parameter not in own:
                shared[parameter.name] = row(parameter)
                readers[name].append(parameter.name)
    takers = ", ".join(f"`{name}`" for name, taken in readers.items() if len(taken) == len(shared))
    text = f"These are taken by {takers}. Commands that use a saved file take those that it does not fix."
    return "\n".join([*sections, section(SHARED_PANEL, text, shared.values())])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
