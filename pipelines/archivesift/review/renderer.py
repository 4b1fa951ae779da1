"""Renders a message's options and remedies as steps on the review page."""

from archivesift.messages import Operation, QueryView, Remedy, Renderer, RunOperation, RunShellCommand, SetOption

_ASK_ADMINISTRATOR = "ask whoever runs this page"
_STEPS_BY_OPERATION = {
    Operation.LOAD_DOCUMENTS: "use the inbox on the first page",
    Operation.RELOCATE: "open its corpus from the first page and give the new location",
    Operation.LOAD_LABELS: "decide on some PDFs, or upload a spreadsheet of labels",
    Operation.DRAW_SAMPLE: "review some PDFs in the order Random",
    Operation.REVIEW: "use the Review tab",
    Operation.TRAIN_CLASSIFIER: "train and publish a model",
    Operation.CLASSIFY: "tick the corpus in the overview, then train and publish a model",
    Operation.EXPLAIN: "open the PDF",
    Operation.ROLL_BACK_MODEL: "choose another version under Model",
    Operation.PROMOTE_MODEL: "choose the version under Model",
    Operation.LIST_MODELS: "open the Model tab",
    Operation.DESCRIBE: "use the Records tab",
    Operation.HOLD: "use the Holds tab",
    Operation.EXPORT: "use the Export tab",
    Operation.WITHDRAW: "press Withdraw beside it on the Export tab",
    Operation.RELEASE: "press Release a group on the Export tab",
}
_STEPS_BY_OPTION = {
    "overrule": "open the rows that were not applied, and choose among them",
    "include_exported": 'tick "Also PDFs that an earlier export in this format held"',
    "include_unchecked": 'tick "Also PDFs whose record has a doubtful title, or none"',
    "marc_agency": "fill in the MARC organization code on the Export tab",
    "ocr": "open the corpus from the first page, and press Read the scans",
    "retry": "open the corpus from the first page and try its PDFs again",
    "dry_run": "open the preview on the Export tab",
}
_STEPS_BY_VIEW = {
    "rejects": "open the corpus from the first page",
    "doubtful_labels": "review in the order Doubtful labels",
    "classifications": "open the Browse tab",
    "records": "open the Records tab",
    "holds": "open the Holds tab",
}


class PageRenderer(Renderer):
    """A remedy that the page does not offer becomes a request to its administrator. None is dropped."""

    def render_option(self, name: str) -> str:
        return f'the option "{name.replace("_", " ")}"'

    def render_remedy(self, remedy: Remedy) -> str:
        match remedy:
            case RunOperation(operation):
                return _STEPS_BY_OPERATION.get(operation, f"{_ASK_ADMINISTRATOR} to {operation}")
            case SetOption(name):
                return _STEPS_BY_OPTION.get(name) or f"{_ASK_ADMINISTRATOR} to {super().render_remedy(remedy)}"
            case QueryView(name):
                return _STEPS_BY_VIEW.get(name, f"{_ASK_ADMINISTRATOR} for the {name.replace('_', ' ')}")
            case RunShellCommand(command):
                return f'{_ASK_ADMINISTRATOR} to run "{command}"'
        return super().render_remedy(remedy)


render_for_page = PageRenderer().render
