"""The named locks of a workspace."""

from enum import StrEnum


class Lock(StrEnum):
    """Pass one to `Workspace.lock`, with the subject that replaces its `{}`.

    The text names the lock's file, so it must not change: a run of an earlier release may hold it.
    """

    DATASET = "dataset {}"
    CORPUS = "corpus {}"
    LABELS = "labels {}"
    CLUSTERS = "clusters"
    RESPONSE_TIMES = "the response times"
    TRAINING = "the training of {}"
    MODEL_VERSIONS = "the versions of {}"
    CLASSIFICATION = "the classifying of {}"
    SIGNS = "the signs of {}"
    EXPORT = "the export of {}"
    DOCUMENTS_STUDY = "documents-study-{}"
    ROUTING_STUDY = "the routing study {}"
    REFRESH = "{}"
    BAD_FILES = "the list of bad files"
    AGGREGATOR_STATE = "the aggregator's state"
    AGGREGATOR_OUTBOX = "the aggregator's outbox"
    AGGREGATOR_REFRESH = "the aggregator's upkeep"
    WAREHOUSE = "the warehouse"
    BACKUP = "the backup"
    SERVICES = "up"
    DEMO = "the demo"


BRIEF_LOCKS = frozenset({Lock.AGGREGATOR_STATE, Lock.AGGREGATOR_OUTBOX})
"""A server and a batch take these every few seconds, so a wait for one is not logged."""
