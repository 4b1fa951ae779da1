"""The commands that search a corpus, and that train, apply and study classifiers."""

import typer

from archivesift.documents.options import (
    EMBEDDING_VARIABLE,
    ClassifyOptions,
    DoubtsOptions,
    ExplainOptions,
    SearchOptions,
    StudyOptions,
    TrainOptions,
)
from archivesift_flows.cli.common import DEFAULT_WORKSPACE, WorkspaceOption, open_workspace, show_result
from archivesift_flows.cli.options import add_flags

commands = typer.Typer()


@commands.command()
@add_flags(arguments=["text"])
def search(options: SearchOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Rank a corpus by a description, such as a collecting policy. It needs no labels."""
    from archivesift.documents.search.search import search_corpus

    show_result(search_corpus(open_workspace(workspace), options))


@commands.command()
@add_flags(environment={"embedding": EMBEDDING_VARIABLE})
def train(options: TrainOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Train a classifier on a collection's labels, or on in-scope examples alone, and make it current."""
    from archivesift.documents.training.train import train_classifier

    show_result(train_classifier(open_workspace(workspace), options))


@commands.command()
@add_flags()
def classify(options: ClassifyOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Score a corpus with a collection's current model."""
    from archivesift.documents.prediction.classify import classify_corpus

    show_result(classify_corpus(open_workspace(workspace), options))


@commands.command()
@add_flags(arguments=["pdf"])
def explain(options: ExplainOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Say why the model puts a PDF in or out of scope."""
    from archivesift.documents.prediction.explain import explain_document

    show_result(explain_document(open_workspace(workspace), options))


@commands.command()
@add_flags()
def doubts(options: DoubtsOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the labels that the model most doubts, for a second look."""
    from archivesift.documents.prediction.explain import list_suspect_labels

    show_result(list_suspect_labels(open_workspace(workspace), options))


@commands.command()
@add_flags()
def study(options: StudyOptions, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Compare the document papers' methods on your labels, and say which to use.

    Labels loaded with --group-column also give results for unseen sites. A stopped study resumes.
    """
    from archivesift.documents.study.run import run_study

    show_result(run_study(open_workspace(workspace), options))
