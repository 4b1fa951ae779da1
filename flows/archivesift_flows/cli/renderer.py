"""Renders a message's options and remedies as flags and commands."""

import shlex

from archivesift.messages import Operation, Remedy, Renderer, Rerun, RunOperation, SetOption

COMMANDS = {
    Operation.CHECK: "check",
    Operation.COMPACT: "compact",
    Operation.REFRESH: "refresh",
    Operation.REMOVE: "remove",
    Operation.STATUS: "status",
    Operation.QUERY: "sql",
    Operation.LIST_MODELS: "models list",
    Operation.PROMOTE_MODEL: "models promote",
    Operation.ROLL_BACK_MODEL: "models rollback",
    Operation.LOAD_DUMPS: "routing load",
    Operation.LOAD_LATENCIES: "routing load-latencies",
    Operation.TRAIN_ROUTER: "routing train",
    Operation.EVALUATE_ROUTER: "routing evaluate",
    Operation.PROBE_ARCHIVES: "routing probe",
    Operation.LOOK_UP: "lookup",
    Operation.LOAD_DOCUMENTS: "documents load",
    Operation.RELOCATE: "documents relocate",
    Operation.LIST_CHANGES: "documents changes",
    Operation.DRAW_SAMPLE: "documents sample",
    Operation.LOAD_LABELS: "documents label",
    Operation.REVIEW: "review",
    Operation.TRAIN_CLASSIFIER: "documents train",
    Operation.CLASSIFY: "documents classify",
    Operation.EXPLAIN: "documents explain",
    Operation.DESCRIBE: "documents describe",
    Operation.HOLD: "documents hold",
    Operation.EXPORT: "documents export",
    Operation.WITHDRAW: "documents withdraw",
    Operation.RELEASE: "documents release",
}
FLAGS = {
    "corpora": "--corpus",
    "sites": "--site",
    "include_exported": "--all",
    "costs": "--cost",
    "limits": "--limit",
    "label_column": "--column",
    "file": "--input",
}
"""The options whose flag is not their name with hyphens."""


def format_flag(option_name: str) -> str:
    """Return the flag of the option `option_name`."""
    return FLAGS.get(option_name, "--" + option_name.replace("_", "-"))


def format_command(remedy: RunOperation) -> str:
    """Return the shell command for `remedy`."""
    words = ["archivesift", COMMANDS[remedy.operation], *(shlex.quote(str(a)) for a in remedy.arguments)]
    return " ".join([*words, *(_format_setting(name, value) for name, value in remedy.options.items())])


def _format_setting(name: str, value: object) -> str:
    if value is None or value is True:
        return format_flag(name)
    items = value if isinstance(value, tuple) else (value,)
    return " ".join(f"{format_flag(name)} {shlex.quote(str(item))}" for item in items)


class CommandRenderer(Renderer):
    def render_option(self, name: str) -> str:
        return f"`{format_flag(name)}`"

    def render_remedy(self, remedy: Remedy) -> str:
        match remedy:
            case SetOption(name, value):
                return f"use `{_format_setting(name, value)}`"
            case RunOperation():
                return f"run `{format_command(remedy)}`"
            case Rerun():
                return "run the command again"
        return super().render_remedy(remedy)


render_for_command = CommandRenderer().render
