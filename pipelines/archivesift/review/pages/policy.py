"""The form that edits a collection's policy and confirms its lists of kinds and subjects."""

from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel

from archivesift.documents.features.document_types import KINDS
from archivesift.documents.search.policy import CollectingPolicy, Topics, split_subjects
from archivesift.documents.search.policy_store import (
    PolicyConflictError,
    PolicyRevision,
    list_policy_revisions,
    save_policy,
)
from archivesift.errors import InputError
from archivesift.review.collection.queue import POLICY_LABEL_LIMIT
from archivesift.review.pages.common import (
    CollectionDependency,
    ServiceDependency,
    get_collection_url,
    get_reviewer_name,
    redirect,
    render_template,
)
from archivesift.store.workspace import Workspace

router = APIRouter(prefix="/collections/{collection}")


class PolicyForm(BaseModel):
    policy: str = ""
    revision: int | None = None
    """The number of the revision that the form displayed."""
    save: Literal["text", "lists"] = "text"
    included_kinds: list[str] = []
    excluded_kinds: list[str] = []
    included_subjects: str = ""
    excluded_subjects: str = ""
    exceptions: list[str] = []
    """The subjects of the exceptions to each of `KINDS`, in its order."""

    @classmethod
    def from_revision(cls, revision: PolicyRevision) -> Self:
        if (policy := revision.policy) is None:
            return cls(policy=revision.text)
        return cls(
            policy=revision.text,
            included_kinds=policy.included.kinds,
            excluded_kinds=policy.excluded.kinds,
            included_subjects=", ".join(policy.included.subjects),
            excluded_subjects=", ".join(policy.excluded.subjects),
            exceptions=[", ".join(policy.exceptions.get(kind, ())) for kind in KINDS],
        )

    def build_policy(self) -> CollectingPolicy:
        """Return the form's lists. Raise `InputError` if a kind is unknown, or an entry is on both sides."""
        if unknown := sorted({*self.included_kinds, *self.excluded_kinds} - set(KINDS)):
            raise InputError(t"There is no kind of document {unknown[0]!r}. Reload the page.")
        included = Topics(list(dict.fromkeys(self.included_kinds)), split_subjects(self.included_subjects))
        excluded = Topics(list(dict.fromkeys(self.excluded_kinds)), split_subjects(self.excluded_subjects))
        overlap = [KINDS[kind] for kind in included.kinds if kind in excluded.kinds]
        if overlap := overlap + sorted(set(included.subjects) & set(excluded.subjects)):
            raise InputError(t"Both included and excluded: {', '.join(overlap)}. Remove each from one list.")
        subjects = {kind: split_subjects(text) for kind, text in zip(KINDS, self.exceptions, strict=False)}
        exceptions = {kind: subjects[kind] for kind in excluded.kinds if subjects.get(kind)}
        return CollectingPolicy(included, excluded, exceptions)


def build_policy_context(workspace: Workspace, collection: str, form: PolicyForm | None = None) -> dict[str, Any]:
    """Return the variables of `policy_form.html`. `form` defaults to the current revision."""
    revisions = list_policy_revisions(workspace, collection)
    return {
        "policy": revisions[-1].policy,
        "policy_revisions": revisions,
        "policy_form": form or PolicyForm.from_revision(revisions[-1]),
        "policy_label_limit": POLICY_LABEL_LIMIT,
    }


@router.post("/policy")
def set_policy(
    request: Request, service: ServiceDependency, state: CollectionDependency, form: Annotated[PolicyForm, Form()]
) -> Response:
    try:
        save_policy(
            service.workspace,
            state.collection,
            form.policy,
            confirmed=form.build_policy() if form.save == "lists" else None,
            saved_by=get_reviewer_name(request),
            base_number=form.revision,
        )
    except InputError as error:
        context = build_policy_context(service.workspace, state.collection, form)
        status_code = 409 if (is_conflict := isinstance(error, PolicyConflictError)) else 400
        context |= {"state": state, "error": error.message, "is_conflict": is_conflict}
        return render_template(request, "policy.html", status_code=status_code, **context)
    state.read_policy()
    return redirect(f"{get_collection_url(state.collection)}#policy")
